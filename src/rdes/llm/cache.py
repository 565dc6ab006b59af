"""Replies on disk, so that nothing is asked twice."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from rdes.errors import RDESError
from rdes.llm.base import LLM, ChoiceRequest, Finished, LikelihoodRequest, Reply, Request, in_chat
from rdes.llm.outdated import revised

FORMAT = 3
"""A reply of format 1 has no `saved_seconds`. From format 3, each records its format, and older ones are `revised`.

That happens when they are read, because only then is their request known.
"""
KEY_FIELDS = ("instruction", "body", "cue", "choices", "exact", "max_tokens", "stop", "temperature", "seed")
_REPLY = TypeAdapter(Reply)


def cache_path() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RDES_CACHE_DIR") or home / "rdes") / "replies.sqlite"


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise RDESError(f"Cannot make the reply cache {path}: {error.strerror}. Set RDES_CACHE_DIR.") from error
    try:
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as database:
            database.text_factory = bytes
            with FileLock(path.with_suffix(".lock")):  # SQLite does not wait for a change of journal mode
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version < FORMAT:
                    database.executescript(
                        "PRAGMA journal_mode = WAL;"
                        "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT NOT NULL);"
                        f"PRAGMA user_version = {FORMAT};"
                    )
            if version > FORMAT:
                raise RDESError(f"The reply cache {path} has format {version}, from a newer RDES. Upgrade RDES.")
            database.execute("PRAGMA synchronous = NORMAL")
            yield database
    except sqlite3.OperationalError as error:
        raise RDESError(f"The reply cache {path} cannot be used: {error}. Make room, or set RDES_CACHE_DIR.") from error
    except sqlite3.DatabaseError as error:
        raise RDESError(f"The reply cache {path} is damaged: {error}. Run `rdes purge-cache`.") from error


def purge_cache() -> None:
    """Delete every stored reply. Prompts are stored only as hashes, but a reply may quote one."""
    for ending in ("", "-wal", "-shm"):
        Path(f"{cache_path()}{ending}").unlink(missing_ok=True)


def _key(identity: dict[str, str], request: Request) -> bytes:
    """Part of the format. A later field counts only where it is used, so that stored replies keep their keys.

    A choice's messages say what its other fields do. They count only where a chat was asked for.
    """
    fields = {name: getattr(request, name) for name in KEY_FIELDS}
    if request.messages and (identity.get("prompt") == "chat" or not isinstance(request, ChoiceRequest)):
        fields["messages"] = request.messages
    if isinstance(request, ChoiceRequest) and not request.whole:
        fields["whole"] = False
    if isinstance(request, LikelihoodRequest):
        fields["output"] = request.output
    return hashlib.sha256(json.dumps([identity, fields], sort_keys=True).encode()).digest()


def _encode(reply: Reply, seconds: float) -> str:
    return json.dumps(asdict(replace(reply, saved_seconds=seconds)) | {"format": FORMAT})


def _stored(database: sqlite3.Connection, key: bytes, request: Request, identity: dict[str, str]) -> Reply | None:
    """A damaged row counts as missing, and so is asked again."""
    try:
        (text,) = database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        row = json.loads(text)
        reply = _REPLY.validate_python(row)
    except TypeError, ValueError:
        return None
    scores = 1 if isinstance(request, LikelihoodRequest) else len(request.choices)
    if reply.logprobs is not None and len(reply.logprobs) != scores:
        return None
    return reply if "format" in row else revised(reply, request, identity)


class CachedLLM:
    """An `LLM` that keeps another's replies on disk, so that nothing is asked twice.

    An LLM that you name by a spec is cached already, so this is for an object of your own. The cache is in the folder
    that RDES_CACHE_DIR names, or else in "rdes" under XDG_CACHE_HOME or `~/.cache`. `rdes purge-cache` empties it.

    Args:
        llm: The LLM to ask where the cache has no reply. Replies are kept by its `identity` and the request.
    """

    def __init__(self, llm: LLM) -> None:
        self.llm = llm

    @property
    def identity(self) -> dict[str, str]:
        """The `identity` of the wrapped LLM."""
        return self.llm.identity

    @property
    def context_length(self) -> int:
        """The `context_length` of the wrapped LLM."""
        return self.llm.context_length

    def in_chat(self) -> CachedLLM | None:
        """Give the same LLM with its prompts in its chat template, so that `fit` can try both formats.

        Returns:
            Another `CachedLLM`, or None unless the wrapped LLM takes plain prompts now and offers that choice.
        """
        return CachedLLM(chat) if (chat := in_chat(self.llm)) else None

    def stream(self, requests: Sequence[Request]) -> Iterator[Finished]:
        """Answer from disk where possible, and ask the wrapped LLM for the rest. Equal requests are asked once.

        Each finished batch is stored whole before the next is taken, apart from failures. A resumed run therefore
        leaves the back end exactly the batches that were still to do, and so rounds as a fresh one does.

        Args:
            requests: The requests, as for `LLM.stream`.

        Yields:
            Lists of (position, `Reply`) pairs, as `LLM.stream` does. The stored replies come first.

        Raises:
            RDESError: The cache cannot be written, is damaged or is from a newer RDES.
            LLMError: The wrapped LLM as a whole fails.
        """
        if not requests:
            return
        identity = self.identity
        positions: dict[bytes, list[int]] = {}
        for position, request in enumerate(requests):
            positions.setdefault(_key(identity, request), []).append(position)
        with _database() as database:
            hits: Finished = []
            missing = []
            for key, places in positions.items():
                if reply := _stored(database, key, requests[places[0]], identity):
                    hits += [(places[0], reply), *((again, replace(reply, saved_seconds=0)) for again in places[1:])]
                else:
                    missing.append(key)
            if hits:
                yield hits
            if not missing:
                return
            began = time.perf_counter()
            for finished in self.llm.stream([requests[positions[key][0]] for key in missing]):
                share = (time.perf_counter() - began) / max(len(finished), 1)
                with database:
                    database.executemany(
                        "INSERT OR REPLACE INTO replies VALUES (?, ?)",
                        [(missing[i], _encode(reply, share)) for i, reply in finished if reply.error is None],
                    )
                yield [(position, reply) for i, reply in finished for position in positions[missing[i]]]
                began = time.perf_counter()

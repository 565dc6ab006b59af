"""The one writer that every output goes through.

An output is drafted in a hidden folder beside it, which its writer keeps locked. Such a folder without a lock is what
a killed writer left, and the next one to write or read the output clears it away.
"""

import errno
import glob
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rdes.errors import InputError, RDESError

PARTIAL = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder. It becomes `target` only if the block ends well."""
    target = real(target)
    _check_replaceable(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _recover(target)
        scratch = Path(tempfile.mkdtemp(prefix=_prefix(target), suffix=PARTIAL, dir=target.parent))
        with FileLock(scratch / "lock"):
            try:
                (scratch / ".gitignore").write_text("*\n")  # a killed writer leaves its draft behind
                (scratch / "new").mkdir()
                yield (draft := scratch / "new" / target.name)
                _flush(draft)
                _replace(target, draft, scratch / "old")
            finally:
                _clear(scratch, target)
    except OSError as error:
        if error.errno not in NO_ROOM or any(folder.suffix == PARTIAL for folder in target.parents):
            raise
        raise RDESError(f"Cannot write {target}: {os.strerror(error.errno)}. Make room and run again.") from error


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, it leaves a loop of links to fail as any other bad path does."""
    return Path(os.path.realpath(path))


def _prefix(target: Path) -> str:
    """Short enough for a file's name, however long the target's is."""
    return f".{target.name}." if len(target.name) < 50 else f".{zlib.crc32(os.fsencode(target.name))}."


def _check_replaceable(target: Path) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{target} is read-only. Choose another path, or allow writing to it.")


def _flush(draft: Path) -> None:
    """Some file systems report a full disk only now."""
    for path in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with path.open("rb") as file:
            os.fsync(file)


def _replace(target: Path, draft: Path, old: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.copymode(target, draft)
    while True:  # another writer may fill the place that this one has emptied
        try:
            draft.replace(target)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # a rename cannot replace a folder that holds files
                raise
        shutil.rmtree(old, ignore_errors=True)
        with suppress(FileNotFoundError):
            target.rename(old)


def _clear(scratch: Path, target: Path) -> None:
    """The old folder goes back only if the new one never took its place. After that, it may be half deleted."""
    if (scratch / "old").exists() and (scratch / "new" / target.name).exists() and not target.exists():
        (scratch / "old").rename(target)
    shutil.rmtree(scratch, ignore_errors=True)


def _recover(target: Path) -> None:
    for scratch in target.parent.glob(f"{glob.escape(_prefix(target))}????????{PARTIAL}"):
        with suppress(Timeout, OSError):
            if any(map(Path.is_dir, scratch.iterdir())):  # until then, its writer may not have taken the lock
                with FileLock(scratch / "lock", timeout=5 if (scratch / "old").exists() else 0):
                    _clear(scratch, target)


def read_folder[T](folder: Path, read: Callable[[Path], T]) -> T:
    """Read one version of a folder that `atomic` writes, even while that replaces it."""

    def version() -> tuple[int, int] | None:
        with suppress(OSError):
            status = folder.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    while True:
        before = version()
        _recover(real(folder))
        try:
            found = read(folder)
        except RDESError:
            if version() == before:
                raise
        else:
            if version() == before:
                return found


def check_writable(target: Path) -> None:
    """Fail now, and not after the work, if `target` cannot be made."""
    _check_replaceable(target)
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, real(target).parents), target)).close()
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Choose another path.") from None


def write_bytes(target: Path, content: bytes) -> None:
    with atomic(target) as draft:
        draft.write_bytes(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(source: Path) -> Any:
    return json.loads(source.read_bytes())

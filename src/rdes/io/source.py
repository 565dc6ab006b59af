"""Open a table's bytes, wherever they come from, so that they can be read more than once."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from rdes.errors import InputError
from rdes.io.terminal import one_line

STDIN = Path("-")
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}
DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile)


@dataclass(frozen=True)
class Source:
    """An open table. It prints as its name. A new pass over it ends the one before."""

    name: str
    suffix: str
    """The format's, in lower case and without that of a compression. Empty where the name does not tell."""
    file: IO[bytes]
    sheet: str | None
    encoding: str

    def __str__(self) -> str:
        return self.name

    def binary(self) -> IO[bytes]:
        """A reader at the first byte. Closing it leaves the source open."""
        reader = open(self.file.fileno(), "rb", closefd=False)  # noqa: SIM115
        reader.seek(0)
        return reader

    def lines(self) -> Iterator[str]:
        """The lines with their ends, and without the BOM that each of several joined files may bring."""
        try:
            with io.TextIOWrapper(self.binary(), encoding=self.encoding, newline="") as text:
                yield from (line.lstrip("\ufeff") for line in text)
        except LookupError:
            raise InputError(
                f'There is no encoding "{one_line(self.encoding)}". Give --encoding a name such as cp1252 or utf-16.'
            ) from None
        except UnicodeError:
            raise InputError(
                f"{self} is not {self.encoding} text, or is cut off. Name its encoding with --encoding: "
                'cp1252 for Excel\'s plain CSV in Western languages, utf-16 for its "Unicode Text" and for PowerShell.'
            ) from None


@contextmanager
def open_source(path: Path, sheet: str | None = None, encoding: str | None = None) -> Iterator[Source]:
    """Open a file, a pipe or `-` for stdin. Pipes and compressed files are copied to a nameless temporary file."""
    name, suffix = "stdin" if path == STDIN else str(path), path.suffix.lower()
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if path == STDIN or not file.seekable():
                file = stack.enter_context(_copied(file))
        except IsADirectoryError:
            raise InputError(f"{name} is a folder. Name a file.") from None
        except OSError as error:
            raise InputError(f"Cannot read {name}: {one_line(error.strerror or str(error))}. Check the path.") from None
        try:
            if suffix == ".zip":
                member, suffix = _only_member(stack.enter_context(ZipFile(file)), name)
                file = stack.enter_context(_copied(stack.enter_context(member)))
            elif suffix in DECOMPRESSORS:
                file = stack.enter_context(_copied(stack.enter_context(DECOMPRESSORS[suffix](file))))
                suffix = Path(path.stem).suffix.lower()
        except DAMAGE as error:
            raise InputError(f"Cannot unpack {name}: {one_line(str(error))}. Check that the file is whole.") from None
        yield Source(name, suffix, file, sheet, encoding or "UTF-8")


@contextmanager
def _copied(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        copy.seek(0)
        yield copy


def _only_member(archive: ZipFile, name: str) -> tuple[IO[bytes], str]:
    """The archive's one file, and its suffix. The hidden files that macOS adds do not count."""
    members = [part for part in archive.namelist() if not part.endswith("/") and not Path(part).name.startswith(".")]
    if len(members) != 1:
        raise InputError(f"{name} holds {len(members)} files. Unpack it, and name one of them.")
    return archive.open(members[0]), Path(members[0]).suffix.lower()

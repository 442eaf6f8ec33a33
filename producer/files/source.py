"""From a path to text: pipes, gzip and the encoding."""

import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import chardet

from optimizer.errors import AdbanditError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
GZIP = b"\x1f\x8b"
NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF",
    b'{"': "JSON",
    b"[{": "JSON",
}
BLOCK_BYTES = 64 * 1024


@dataclass(frozen=True)
class Source:
    """A file that can be read any number of times."""

    path: Path
    encoding: str

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(_open_bytes(self.path), self.encoding, newline="")


@contextmanager
def open_source(path: Path, encoding: str | None) -> Iterator[Source]:
    """Also turns the failures of reading it into plain messages."""
    try:
        with _rereadable(path) as stored:
            encoding = _known(encoding) if encoding else _encoding_of(stored)
            yield Source(stored, encoding)
    except UnicodeError as error:
        raise AdbanditError(
            f"it is not {encoding} text throughout ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, or save it as UTF-8."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise AdbanditError(f"the gzip data is damaged or cut short ({error}).") from None
    except OSError as error:
        raise AdbanditError(f"{error.strerror or error}.") from None


@contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    with path.open("rb") as pipe, tempfile.TemporaryDirectory(prefix="adbandit-") as folder:
        stored = Path(folder, "piped")
        with stored.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield stored


def _open_bytes(path: Path) -> io.BufferedReader | gzip.GzipFile:
    with path.open("rb") as file:
        start = file.read(8)
    for signature, kind in NOT_TEXT.items():
        if start.startswith(signature):
            raise AdbanditError(f"this is {kind}, not CSV. Save the table as CSV and pass that.")
    return gzip.open(path) if start.startswith(GZIP) else path.open("rb")


def _encoding_of(path: Path) -> str:
    with _open_bytes(path) as file:
        blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES), b"")
        # The only accent may be on the last line, and plain ASCII says nothing of the encoding.
        sample = next(blocks, b"") + next((block for block in blocks if not block.isascii()), b"")
    encoding = chardet.detect(sample, max_bytes=4 * BLOCK_BYTES, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise AdbanditError("this is not a text file. Save it as CSV, or if it is text, pass --encoding.")
    return encoding


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise AdbanditError(f"--encoding {encoding!r} is not a known text encoding.") from None
    return encoding

"""From a path to text: gzip and the encoding."""

import gzip
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet

from optimizer.errors import AdbanditError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
GZIP = b"\x1f\x8b"
# The rows in a piece of text this long fit in the processor's cache.
PIECE_SIZE = 2**17
PIECES_SEARCHED = 2048
MOST_ROW_CHARS = 2**20
# A spreadsheet may save all of its million rows, so twice that many may be blank.
MOST_BLANK_ROWS = 2**21
ENDLESS_ROW = f"a row is longer than {MOST_ROW_CHARS:,} characters. Look for missing line breaks."


@dataclass(frozen=True)
class TextFile:
    """A file that can be read any number of times."""

    path: Path
    encoding: str
    # None if it has yet to be worked out.
    delimiter: str | None
    first_line: int = 1
    notices: tuple[str, ...] = ()

    def pieces(self) -> Iterator[str]:
        """The text in pieces of whole lines."""
        try:
            with io.TextIOWrapper(_open_bytes(self.path), self.encoding, newline="") as text:
                while piece := text.read(PIECE_SIZE):
                    rest = text.readline(MOST_ROW_CHARS)
                    if len(rest) == MOST_ROW_CHARS:
                        raise AdbanditError(ENDLESS_ROW)
                    yield piece + rest
        except UnicodeError as error:
            raise AdbanditError(
                f"it is not {self.encoding} text throughout ({getattr(error, 'reason', error)}). "
                "Name its encoding with --encoding, or save it as UTF-8."
            ) from None


def open_text(path: Path, encoding: str | None, delimiter: str | None) -> TextFile:
    return TextFile(path, _known(encoding) if encoding else _encoding_of(path), delimiter)


def _open_bytes(path: Path) -> io.BufferedReader | gzip.GzipFile:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"%PDF-"):
        raise AdbanditError("this is a PDF. Save the table as CSV and pass that.")
    return gzip.open(path) if start.startswith(GZIP) else path.open("rb")


def _encoding_of(path: Path) -> str:
    with _open_bytes(path) as file:
        pieces = islice(iter(lambda: file.read(PIECE_SIZE) + file.readline(PIECE_SIZE), b""), PIECES_SEARCHED)
        # The only accent may be on the last line, and plain ASCII says nothing of the encoding.
        sample = next(pieces, b"") + next((piece for piece in pieces if not piece.isascii()), b"")
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    encoding = chardet.detect(sample, max_bytes=4 * PIECE_SIZE, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise AdbanditError("this is not a text file. Save it as CSV, or if it is text, pass --encoding.")
    return encoding


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise AdbanditError(f"--encoding {encoding!r} is not a known text encoding.") from None
    return encoding

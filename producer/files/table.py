"""From text to blocks of rows that know their line numbers."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, islice
from operator import itemgetter

import clevercsv

from optimizer.errors import AdbanditError
from producer.files.text_file import ENDLESS_ROW, MOST_BLANK_ROWS, MOST_ROW_CHARS, TextFile

Row = list[str]

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_ROWS = 200
LINE_BREAK = re.compile(r"\r\n?|\n")
RULE = re.compile(r"[-=_\s]*")


@dataclass(frozen=True)
class Block:
    """Neighbouring rows, and the line that each starts on."""

    rows: list[Row]
    lines: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> Block:
        return Block(self.rows[part], self.lines[part])

    def column(self, index: int) -> list[str]:
        return list(map(itemgetter(index), self.rows))

    def only(self, keep: Iterable[object]) -> Block:
        keep = list(keep)
        return Block(list(compress(self.rows, keep)), list(compress(self.lines, keep)))

    @staticmethod
    def joined(blocks: Sequence[Block]) -> Block:
        rows = list(chain.from_iterable(block.rows for block in blocks))
        return Block(rows, list(chain.from_iterable(block.lines for block in blocks)))


@dataclass(frozen=True)
class Table:
    """The rows under a header."""

    text: TextFile
    delimiter: str
    header: Row
    header_line: int

    def blocks(self) -> Iterator[Block]:
        """No block is empty, no row is blank, and every row is at least as long as the header."""
        width, blanks_allowed = len(self.header), MOST_BLANK_ROWS
        for block in _blocks(self.text, self.delimiter):
            if block.lines[0] <= self.header_line:
                block = block.only(line > self.header_line for line in block.lines)
            if set(map(len, block.rows)) != {width} or not all(map(any, block.rows)) or _is_rule(block.rows[-1]):
                # A wide row takes longer to skip, so it counts for more.
                size, block = len(block) + sum(map(len, block.rows)) // 32, self._squared(block)
                blanks_allowed += len(block) * (3 + width // 8) - size
                if blanks_allowed < 0:
                    raise AdbanditError("it holds little but blank rows, by the million. Delete them.")
            if block:
                yield block

    def sample(self) -> Block:
        blocks: list[Block] = []
        for block in self.blocks():
            blocks.append(block)
            if sum(map(len, blocks)) >= SAMPLE_ROWS:
                break
        return Block.joined(blocks)[:SAMPLE_ROWS]

    def _squared(self, block: Block) -> Block:
        width = len(self.header)
        block = block.only(row and not _is_rule(row) for row in block.rows)
        for line, row in zip(block.lines, block.rows, strict=True):
            if extra := "".join(row[width:]).strip():
                raise AdbanditError(
                    f"line {line} has {len(row)} cells, but the header on line {self.header_line} has "
                    f"{width}: {quoted(extra)} is left over. Put quotes around a cell that holds "
                    f"{self.delimiter!r}."
                )
            row.extend([""] * (width - len(row)))
        return block


def _is_rule(row: Row) -> bool:
    """Whether the row is blank, or only a line of dashes."""
    return bool(RULE.fullmatch("".join(row)))


def quoted(text: str) -> str:
    """Users' text, made short and safe for a terminal."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(texts: Sequence[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def delimiter_of(text: TextFile) -> str:
    lines = list(filter(str.strip, islice(io.StringIO(next(text.pieces(), ""), newline=""), 60)))
    # The last lines are the likeliest to be the table's and not a title's.
    count = max(3, sum(size < 8_000 for size in accumulate(map(len, reversed(lines)))))
    sample = "".join(lines[-count:])[:32_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS) if sample else None
    return dialect.delimiter if dialect and dialect.delimiter else ","


def first_rows(text: TextFile, delimiter: str) -> Block:
    """The top of the file, where the header must be, less its blank rows."""
    block = next(_blocks(text, delimiter), Block([], []))[:SAMPLE_ROWS]
    return block.only("".join(row).strip() for row in block.rows)


def _blocks(text: TextFile, delimiter: str) -> Iterator[Block]:
    """A block for each piece of the text, so that memory is bounded whatever the rows hold."""
    lines_read = row_chars = 0

    def pieces() -> Iterator[list[str]]:
        nonlocal lines_read, row_chars
        for piece in text.pieces():
            # Quoted line breaks let one row run on through many pieces.
            if row_chars > 2 * MOST_ROW_CHARS:
                raise AdbanditError(ENDLESS_ROW)
            lines = io.StringIO(piece, newline="").readlines()
            lines_read, row_chars = lines_read + len(lines), row_chars + len(piece)
            yield lines

    # Without `strict`, one stray quote would swallow the rows after it.
    reader = csv.reader(chain.from_iterable(pieces()), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        first, row_chars = reader.line_num + text.first_line, 0
        rows: list[Row] = []
        try:
            rows.extend(islice(reader, 1))
            piece_end = lines_read
            for row in reader if reader.line_num < piece_end else ():
                rows.append(row)
                if reader.line_num >= piece_end:
                    break
        except csv.Error as error:
            raise AdbanditError(
                f"line {_lines(rows, first)[-1]} is not valid CSV ({error}). Look for a stray quote."
            ) from None
        if not rows:
            return
        lines = range(first, reader.line_num + text.first_line)
        yield Block(rows, lines if len(lines) == len(rows) else _lines(rows, first)[:-1])


def _lines(rows: list[Row], first: int) -> list[int]:
    """Where each row starts, and then the next, when cells may hold line breaks."""
    return list(accumulate((1 + len(LINE_BREAK.findall(" ".join(row))) for row in rows), initial=first))

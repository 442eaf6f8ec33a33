"""From text to blocks of rows that know their line numbers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, islice
from operator import itemgetter

import clevercsv

from optimizer.errors import AdbanditError
from producer.files.source import Source

Row = list[str]

DELIMITERS = [",", ";", "\t", "|"]
# Small enough to stay in the processor's cache.
BLOCK_CELLS = 16_000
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

    def __getitem__(self, part: slice) -> "Block":
        return Block(self.rows[part], self.lines[part])

    def column(self, index: int) -> list[str]:
        return list(map(itemgetter(index), self.rows))

    def only(self, keep: Iterable[object]) -> "Block":
        keep = list(keep)
        return Block(list(compress(self.rows, keep)), list(compress(self.lines, keep)))

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        rows = list(chain.from_iterable(block.rows for block in blocks))
        return Block(rows, list(chain.from_iterable(block.lines for block in blocks)))


@dataclass(frozen=True)
class Table:
    """The rows under a header."""

    source: Source
    delimiter: str
    header: Row
    header_line: int

    def blocks(self) -> Iterator[Block]:
        """No block is empty, no row is blank, and every row is at least as long as the header."""
        width = len(self.header)
        for block in _blocks(self.source, self.delimiter, max(BLOCK_CELLS // width, 32)):
            if block.lines[0] <= self.header_line:
                block = block.only(line > self.header_line for line in block.lines)
            if set(map(len, block.rows)) != {width} or not all(map(any, block.rows)):
                block = self._squared(block)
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
        block = block.only(not RULE.fullmatch("".join(row)) for row in block.rows)
        for line, row in zip(block.lines, block.rows, strict=True):
            if extra := "".join(row[width:]).strip():
                raise AdbanditError(
                    f"line {line} has {len(row)} cells, but the header on line {self.header_line} has "
                    f"{width}: {quoted(extra)} is left over. Put quotes around a cell that holds "
                    f"{self.delimiter!r}."
                )
            row.extend([""] * (width - len(row)))
        return block


def quoted(text: str) -> str:
    """Users' text, made short and safe for a terminal."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(texts: Sequence[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def delimiter_of(source: Source) -> str:
    with source.text() as text:
        lines = [line for line in islice(iter(lambda: text.readline(2**20), ""), 60) if line.strip()]
    # The last lines are the likeliest to be the table's and not a title's.
    count = max(3, sum(size < 8_000 for size in accumulate(map(len, reversed(lines)))))
    sample = "".join(lines[-count:])[:32_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS) if sample else None
    return dialect.delimiter if dialect and dialect.delimiter else ","


def first_rows(source: Source, delimiter: str) -> Block:
    """The top of the file, where the header must be, less its blank rows."""
    block = next(_blocks(source, delimiter, SAMPLE_ROWS), Block([], []))
    return block.only("".join(row).strip() for row in block.rows)


def _blocks(source: Source, delimiter: str, size: int) -> Iterator[Block]:
    with source.text() as text:
        # Without `strict`, one stray quote would swallow the rows after it.
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            first = reader.line_num + 1
            rows: list[Row] = []
            try:
                rows.extend(islice(reader, size))
            except csv.Error as error:
                raise AdbanditError(
                    f"line {_lines(rows, first)[-1]} is not valid CSV ({error}). Look for a stray quote."
                ) from None
            if not rows:
                return
            lines = range(first, reader.line_num + 1)
            yield Block(rows, lines if len(lines) == len(rows) else _lines(rows, first)[:-1])


def _lines(rows: list[Row], first: int) -> list[int]:
    """Where each row starts, and then the next, when cells may hold line breaks."""
    return list(accumulate((1 + len(LINE_BREAK.findall(" ".join(row))) for row in rows), initial=first))

"""Writes rows in the format that a file's name asks for."""

import csv
import gzip
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import xlsxwriter

from optimizer.encoding import encode
from optimizer.errors import AdbanditError
from producer.files.cells import protect, protect_column

# Each column's name and the type of its cells: str, int, float or bool. Any cell may be None.
Columns = Mapping[str, type]
Rows = Iterator[Sequence[object]]

CSV_GROUP_ROWS = 1000
PARQUET_GROUP_ROWS = 100_000
SHEET_ROWS = 1_048_576
NEEDS_PYARROW = "Parquet needs one more package: pip install 'adbandit[parquet]'."


def write_rows(path: Path | None, columns: Columns, rows: Iterable[Sequence[object]]) -> None:
    """With no path it writes CSV to standard output. A name with no known ending also gets CSV."""
    if path is None:
        write_csv(sys.stdout, columns, rows)
        return
    name = path.name.lower()
    write = next((write for ending, write in WRITERS.items() if name.endswith(ending)), _csv)
    with gzip.open(path, "wb") if name.endswith(".gz") else path.open("wb") as file:
        write(file, columns, iter(rows))


def write_csv(file: IO[str], columns: Iterable[str], rows: Iterable[Sequence[object]]) -> None:
    """No text in it can run as a formula."""
    writer, rows = csv.writer(file), iter(rows)
    writer.writerow(map(protect, columns))
    while group := list(islice(rows, CSV_GROUP_ROWS)):
        writer.writerows(zip(*map(protect_column, zip(*group, strict=True)), strict=True))


def _csv(file: io.BufferedIOBase, columns: Columns, rows: Rows) -> None:
    # Excel needs the byte order mark to read a file as UTF-8.
    with io.TextIOWrapper(file, "utf-8-sig", newline="") as text:  # type: ignore[type-var]
        write_csv(text, columns, rows)


def _json_lines(file: io.BufferedIOBase, columns: Columns, rows: Rows) -> None:
    file.writelines(encode(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


def _workbook(file: io.BufferedIOBase, columns: Columns, rows: Rows) -> None:
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        # Otherwise text that looks like a formula or a link would become one.
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.write_row(0, 0, list(columns))
        for number, row in enumerate(rows, 1):
            if number == SHEET_ROWS:
                raise AdbanditError(f"A sheet holds only {SHEET_ROWS:,} rows. Write a .csv or .parquet file instead.")
            sheet.write_row(number, 0, row)


def _parquet(file: io.BufferedIOBase, columns: Columns, rows: Rows) -> None:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise AdbanditError(NEEDS_PYARROW) from None
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    schema = pa.schema({name: types[kind] for name, kind in columns.items()})
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, PARQUET_GROUP_ROWS)):
            writer.write_table(pa.table(list(map(list, zip(*group, strict=True))), schema=schema))


WRITERS: dict[tuple[str, ...], Callable[[io.BufferedIOBase, Columns, Rows], None]] = {
    (".xlsx",): _workbook,
    (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz", ".json.gz"): _json_lines,
    (".parquet",): _parquet,
}

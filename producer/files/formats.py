"""Workbooks, JSON Lines and Parquet. Each is rewritten as CSV, so that every format meets the same checks."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from python_calamine import CalamineError, CalamineWorkbook

from optimizer.encoding import DECODE_ERRORS
from optimizer.errors import AdbanditError
from optimizer.experiments.definitions import dotted
from producer.files.options import FileOptions
from producer.files.table import listed, quoted
from producer.files.text_file import MOST_BLANK_ROWS, TextFile, open_text
from producer.files.writing import NEEDS_PYARROW

Cells = Iterator[Sequence[object]]

ZIP, XLS, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
MOST_WORKBOOK_BYTES = 2**30
MOST_FIELDS = 2000
# Meta's other sheet mixes subtotals in with the rows.
PREFERRED_SHEET = "Raw Data Report"
# A spreadsheet keeps 15 digits of a number, so a larger one has been rounded.
ROUNDED_FROM = 1e15


def as_csv(path: Path, options: FileOptions, scratch: Path) -> TextFile:
    """`scratch` is where the CSV may be written."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in (ZIP, XLS):
        rows, notices = _sheet(path, options.sheet)
        return TextFile(_written(rows, scratch), "utf-8", ",", notices=notices)
    if signature == PARQUET:
        records = _parquet(path)
    else:
        text = open_text(path, options.encoding, options.delimiter)
        start = next(text.pieces(), "").lstrip("\ufeff \t\r\n")
        if re.match(r"\[\s*\{", start):
            raise AdbanditError("this is a JSON array. Save it as JSON Lines, with one object on each line.")
        if not re.match(r'\{\s*"', start):
            return text
        records = _json_lines(text)
    # These formats have no header line, so their first record is line 1.
    return TextFile(_written(records, scratch), "utf-8", ",", first_line=0)


def _written(rows: Iterable[Sequence[object]], path: Path) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_cell, row) for row in rows)
    return path


def _cell(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value) if abs(value) < ROUNDED_FROM else f"{value:.14E}"
    return value


def _sheet(path: Path, wanted: str | None) -> tuple[Cells, tuple[str, ...]]:
    """The rows of one sheet, and a notice if there are others."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                    raise AdbanditError("it unpacks to more than 1 GB. Save the table as CSV and pass that.")
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if wanted is not None and wanted not in names:
            raise AdbanditError(f"--sheet {quoted(wanted)} is not among the sheets: {listed(names)}.")
        name = wanted or (PREFERRED_SHEET if PREFERRED_SHEET in names else names[0])
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise AdbanditError(
            f"this is a zip archive or a damaged workbook ({error}). Save the table as CSV or XLSX and pass that."
        ) from None
    notice = f"Read the sheet {quoted(name)}, out of {listed(names)}. Choose another with --sheet."
    return sheet.iter_rows() if sheet.height else iter(()), (notice,) if len(names) > 1 and not wanted else ()


def _parquet(path: Path) -> Cells:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise AdbanditError(NEEDS_PYARROW) from None
    try:
        with pq.ParquetFile(path) as file:
            yield file.schema_arrow.empty_table().flatten().column_names
            for batch in file.iter_batches(10_000):
                columns = pa.table(batch).flatten().columns
                # Arrow writes times to the nanosecond, and a 32-bit 0.1 as 0.1, where Python's types would not.
                texts = (
                    c.cast(pa.string()) if pa.types.is_timestamp(c.type) or c.type == "float" else c for c in columns
                )
                yield from zip(*(column.to_pylist() for column in texts), strict=True)
    except pa.ArrowException as error:
        raise AdbanditError(f"the Parquet data is damaged or cut short ({error}).") from None


def _json_lines(text: TextFile) -> Cells:
    """It takes two passes, because any record may bring a new field."""
    fields: dict[str, object] = {}
    for record in _records(text):
        fields |= record
        if len(fields) > MOST_FIELDS:
            raise AdbanditError(f"its records have more than {MOST_FIELDS:,} different fields.")
    yield list(fields)
    for record in _records(text):
        yield list(map(record.get, fields))


def _records(text: TextFile) -> Iterator[dict[str, object]]:
    decode, blanks = msgspec.json.Decoder(dict[str, Any]).decode, 0
    lines = (line for piece in text.pieces() for line in piece.removesuffix("\n").split("\n"))
    for number, line in enumerate(lines, 1):
        try:
            record = dict(dotted(decode(line.lstrip("\ufeff")))) if line.strip() else {}
        except DECODE_ERRORS as error:
            raise AdbanditError(f"line {number} is not a JSON object ({error}).") from None
        blanks += 0 if record else 1 + len(line) // 64
        if blanks > MOST_BLANK_ROWS:
            raise AdbanditError(f"it has too many blank lines, by line {number}.")
        yield record

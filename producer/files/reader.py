"""Opens a file of any of the three shapes."""

import codecs
from pathlib import Path

from optimizer.errors import AdbanditError
from producer.files.header import find_table
from producer.files.layout import Layout
from producer.files.log import LogFile, read_log
from producer.files.matrix import Matrix, read_matrix
from producer.files.options import FileOptions
from producer.files.source import Source, open_source
from producer.files.table import listed
from producer.files.totals import TotalsFile, read_totals

__all__ = ["LogFile", "Matrix", "TotalsFile", "read_file"]


def read_file(path: Path, options: FileOptions) -> Matrix | LogFile | TotalsFile:
    """Checks every row before it returns. The result's `chunks()` no longer depends on the file."""
    try:
        with open_source(path, options.encoding) as source:
            return _read(source, options)
    except AdbanditError as error:
        raise AdbanditError(f"{path}: {error}") from None


def _read(source: Source, options: FileOptions) -> Matrix | LogFile | TotalsFile:
    table = find_table(source, options)
    layout = Layout(table, options, table.sample())
    if not layout.sample:
        raise AdbanditError(f"there are no rows under the header ({listed(table.header)}).")
    shape = layout.shape()
    parsed = read_matrix(layout) if shape == "matrix" else read_log(layout) if shape == "log" else read_totals(layout)
    if not parsed.rows:
        raise AdbanditError(" ".join(["no row is left to read.", *parsed.notices]))
    if table.header_line > 1:
        parsed.notices.insert(0, f"The header is on line {table.header_line}; the lines above it are left out.")
    if not options.encoding and codecs.lookup(source.encoding).name == "cp1252":
        accented = [arm for arm in parsed.arms if not arm.isascii()]
        if accented:
            parsed.notices.append(f"Read as Windows-1252. If {listed(accented, 3)} looks wrong, pass --encoding.")
    return parsed

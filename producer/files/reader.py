"""Opens a file of any format and any of the three shapes."""

import codecs
import gzip
import shutil
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.errors import AdbanditError
from producer.files.formats import as_csv
from producer.files.header import find_table
from producer.files.layout import Layout
from producer.files.log import LogFile, read_log
from producer.files.matrix import Matrix, read_matrix
from producer.files.options import FileOptions, Unclear
from producer.files.table import listed
from producer.files.text_file import TextFile
from producer.files.totals import TotalsFile, read_totals

__all__ = ["LogFile", "Matrix", "TotalsFile", "read_file"]


def read_file(path: Path, options: FileOptions) -> Matrix | LogFile | TotalsFile:
    """Checks every row before it returns. The result's `chunks()` no longer depends on the file."""
    try:
        with tempfile.TemporaryDirectory(prefix="adbandit-") as folder:
            stored = path if path.is_file() else _copy_of_pipe(path, Path(folder, "piped"))
            return _read_or_ask(as_csv(stored, options, Path(folder, "converted")), options)
    except AdbanditError as error:
        error.args = (f"{path}: {error}",)
        raise
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise AdbanditError(f"{path}: the gzip data is damaged or cut short ({error}).") from None
    except OSError as error:
        raise AdbanditError(f"{path}: {error.strerror or error}.") from None


def _copy_of_pipe(path: Path, copy: Path) -> Path:
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _read_or_ask(text: TextFile, options: FileOptions) -> Matrix | LogFile | TotalsFile:
    """After one question it reads on with the likeliest answer, so that one message can ask them all."""
    questions: list[str] = []
    choices: dict[str, Any] = {}
    while True:
        try:
            parsed = _read(text, replace(options, **choices))
            if not questions:
                return parsed
        except Unclear as question:
            if question.choices.keys() - choices.keys():
                questions.append(str(question))
                choices |= question.choices
                continue
        except AdbanditError:
            if not questions:
                raise
        raise Unclear("\nAlso, ".join(questions), choices)


def _read(text: TextFile, options: FileOptions) -> Matrix | LogFile | TotalsFile:
    table = find_table(text, options)
    layout = Layout(table, options, table.sample())
    if not layout.sample:
        raise AdbanditError(f"there are no rows under the header ({listed(table.header)}).")
    shape = layout.shape()
    parsed = read_matrix(layout) if shape == "matrix" else read_log(layout) if shape == "log" else read_totals(layout)
    if not parsed.rows:
        raise AdbanditError(" ".join(["no row is left to read.", *parsed.notices]))
    if table.header_line > 1:
        parsed.notices.insert(0, f"The header is on line {table.header_line}; the lines above it are left out.")
    parsed.notices[:0] = [*text.notices, *layout.notices]
    if not options.encoding and codecs.lookup(text.encoding).name == "cp1252":
        accented = [arm for arm in parsed.arms if not arm.isascii()]
        if accented:
            parsed.notices.append(f"Read as Windows-1252. If {listed(accented, 3)} looks wrong, pass --encoding.")
    return parsed

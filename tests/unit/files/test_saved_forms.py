"""The same table, saved as people save it, is the same file."""

import csv
import gzip
import io
import os
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer.errors import AdbanditError
from producer.files import FileOptions, read_file
from producer.files.cells import protect, protect_column, restore

ADS = ["Café – été", "Sale, 50% off", 'The "best"; really']
TABLES = {
    "matrix": [ADS, *([i % 2, int(i % 3 == 0), int(i % 7 == 0)] for i in range(30))],
    "log": [
        ["id", "time", "ad", "click", "value"],
        *([f"v{i}", f"2024-03-{i + 1:02}", ADS[i % 3], i % 2, i % 2 * 2.5] for i in range(30)),
    ],
    "totals": [["Ad name", "Impressions", "Clicks"], *([ADS[i % 3], 1000 + i, i] for i in range(30))],
}


def saved(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue().encode(encoding)


def with_decimal_commas(rows):
    return [[f"{cell:.2f}".replace(".", ",") if type(cell) is not str else cell for cell in row] for row in rows]


FORMS = {
    "semicolons": lambda rows: saved(with_decimal_commas(rows), delimiter=";"),
    "tabs": lambda rows: saved(rows, delimiter="\t"),
    "pipes": lambda rows: saved(rows, delimiter="|"),
    "bom and crlf": lambda rows: saved(rows, "utf-8-sig", lineterminator="\r\n"),
    "cr": lambda rows: saved(rows, lineterminator="\r"),
    "utf-16": lambda rows: saved(rows, "utf-16", delimiter="\t"),
    "utf-16 with no bom": lambda rows: saved(rows, "utf-16-be"),
    "windows-1252": lambda rows: saved(rows, "cp1252"),
    "gzip": lambda rows: gzip.compress(saved(rows, "cp1252")),
    "all quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "blank rows": lambda rows: saved([*rows[:5], [], [""] * len(rows[0]), ["  "], *rows[5:], []]),
    "title": lambda rows: saved([["Report for March, 2024"], ["Exported:", "today"], [], *rows]),
    "sep line": lambda rows: b"sep=;\n" + saved(rows, delimiter=";"),
    "index": lambda rows: saved([["", *rows[0]], *([i, *row] for i, row in enumerate(rows[1:]))]),
    "trailing comma": lambda rows: saved([*row, ""] for row in rows),
    "labelled total": lambda rows: saved([*rows, ["Total", *["15"] * (len(rows[0]) - 1)]]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", TABLES)
def test_a_saved_form_reads_like_the_clean_file(read, shape, form):
    clean, other = read(saved(TABLES[shape])), read(FORMS[form](TABLES[shape]))
    assert (type(other), other.arms, other.rows, other.digest) == (type(clean), tuple(ADS), 30, clean.digest)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_the_only_accent_may_be_on_the_last_line(read, encoding):
    text = "ad,click\n" + "beach,0\n" * 40_000 + "Café – été,1\n"
    assert read(text.encode(encoding)).arms == ("beach", "Café – été")


def test_another_encoding_is_named_by_an_option(read, refusal):
    content = "ad,click\nПляж,1\n".encode("cp1251")
    assert "--encoding" in read(content).notices[0]
    assert read(content, encoding="cp1251").arms == ("Пляж",)
    assert "not utf-8 text" in refusal(content, encoding="utf-8")
    assert "not a known text encoding" in refusal(content, encoding="klingon")


def test_the_digest_follows_the_data_and_not_the_blocks(read):
    rows = [[f"v{i}", f"ad{i % 3}", i % 2, int(i % 5 == 0)] for i in range(9000)]
    header = ["id", "ad", "click", "bought"]
    clean = read(saved([header, *rows])).digest
    assert read(saved([[*header, "x", "value"], *([*row, "y", ""] for row in rows)])).digest == clean
    assert read(saved([header, *rows]), click_column="bought").digest != clean
    assert read(saved([header, *rows]), id_column="none").digest != clean
    assert read(saved([header, *rows[:-1]])).digest != clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"ad,click\n", "no rows under the header"),
        (b"PK\x03\x04\x14\x00", "Save the table as CSV"),
        (b'[{"ad": "a", "click": 1}]\n', "JSON array"),
        (b'{"ad": "a", "click": 1}\n{"ad": "a",\n', "line 2 is not a JSON object"),
        (b'{"ad": "a", "click": 1}\n\n{"ad": "a", "click": "maybe"}\n', "line 3, column 'click'"),
        (b"PAR1\x15\x00", "Parquet data is damaged"),
        (bytes(range(256)) * 8, "not a text file"),
        (gzip.compress(b"ad,click\n" + b"a,1\n" * 99, mtime=0)[:-9], "gzip"),
        (b'ad,click\na,1\n"b,0\nc,1\n', "line 3 is not valid CSV"),
        (b"ad,click\na,1\nSale, today,0\nb,0\n", "line 3 has 3 cells"),
        (b'ad,click\n"two\nlines",1\n\nb,maybe\n', "line 5, column 'click': 'maybe'"),
        (b"ad,click\n" + b"a,1\n" * 99 + b"b,\x1b[2J\n", r"'\x1b[2J'"),
    ],
)
def test_what_is_not_a_table_is_refused_by_cause(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize(("name", "cause"), [(".", "Is a directory"), ("missing.csv", "No such file")])
def test_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(AdbanditError, match=cause):
        read_file(tmp_path / name, FileOptions())


def test_a_pipe_is_read_once_and_replayed_at_will(tmp_path, column):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=["ad,click\na,1\nb,0\n"], daemon=True).start()
    log = read_file(pipe, FileOptions())
    assert column(log, "arms") == column(log, "arms") == ["a", "b"]


def test_the_options_import_nothing_heavy():
    code = "import sys, adbandit.cli.file_options, producer.files.cells; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@settings(derandomize=True)
@given(st.text("'=+-@\t\r a1"))
def test_protected_text_is_no_formula_and_comes_back(text):
    assert not protect(text).startswith(tuple("=+-@\t\r"))
    assert restore(protect(text)) == text


@settings(derandomize=True, max_examples=500)
@given(st.lists(st.text("'=+-@\t\r\0\x1c\xa0 a1", max_size=3) | st.none() | st.integers(), max_size=3))
def test_a_column_is_protected_as_its_cells_are(cells):
    assert protect_column(cells) == [protect(cell) if isinstance(cell, str) else cell for cell in cells]


def test_protected_names_are_read_back(read, column):
    names = ["=1+1", "'=1+1", "-5%", "@home", "\ttab", "'90s", "wide "]
    log = read(saved([["id", "arm", "click"], *([protect(name), protect(name), 0] for name in names)]))
    assert list(log.arms) == column(log, "ids") == names

"""Reads users' files: an outcome matrix, a log of impressions, or totals.

A file goes from `formats` (to CSV text) to `table` (rows), `layout` (each column's role), and the module of its shape.

`read_file`, `Matrix`, `LogFile` and `TotalsFile` load numpy when first named, so that importing
`FileOptions` or `producer.files.cells` stays light.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from producer.files.options import FileOptions

if TYPE_CHECKING:
    from producer.files.reader import LogFile, Matrix, TotalsFile, read_file

__all__ = ["FileOptions", "LogFile", "Matrix", "TotalsFile", "read_file"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("producer.files.reader"), name)

"""Who a log's rows were shown to: their users, and their features in the form that policies take."""

from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from optimizer.arrays import Ints
from optimizer.events.contexts import ValueNames, context_codes
from optimizer.events.visitors import CELL, read_audience_field
from optimizer.experiments.experiment import Definition, Experiment
from producer.files import LogFile

# Few enough bits that a user's number times the number of ads still fits in 64.
USER_BITS = 52


def users_of(log: LogFile) -> Ints:
    """A number for each row's user. A row that names none counts as a user of its own."""
    hashes = [
        np.array([xxh3_64_intdigest(user.encode()) >> (64 - USER_BITS) if user else -1 for user in texts["user"]])
        for _, texts in log.parts()
    ]
    users = np.concatenate(hashes)
    return np.where(users < 0, np.arange(len(users)), users)


def kinds_of(log: LogFile) -> tuple[Ints | None, NDArray[np.void], ValueNames]:
    """Each row's kind of visitor, the CELL of each kind, and the names of the features' values."""
    if not log.features and log.roles.isdisjoint({"slot", "audience"}):
        return None, np.zeros(1, CELL), {}
    experiment = Experiment("log", Definition(log.arms, context=log.features))
    numbers: dict[bytes, int] = {}
    kinds, names = [], ValueNames()
    for chunk in log.chunks():
        cells = np.zeros(len(chunk.arms), CELL)
        cells["context"], found = context_codes(experiment, chunk.contexts or list(repeat(None, len(cells))))
        cells["slot"] = [slot or 0 for slot in chunk.slots or [0]]
        cells["audience"] = [read_audience_field(field)[0] if field else 0 for field in chunk.audiences or [None]]
        names |= found
        kinds.append(
            np.array([numbers.setdefault(cell, len(numbers)) for cell in cells.view(f"V{CELL.itemsize}").tolist()])
        )
    return np.concatenate(kinds), np.frombuffer(b"".join(numbers), CELL), names

"""What the counts keep of a visitor: which ads they could see, their features, and their lot. Never who they are."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import repeat
from operator import xor

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from optimizer.events.messages import Context
from optimizer.experiments.experiment import Experiment
from optimizer.limits import MAX_FEATURES

LOTS = 32
# Few enough to stay in the processor's cache while each feature is read from them in turn.
_CONTEXTS_AT_ONCE = 500

# Visitors who are alike in all that the counts know. Zero means unknown or unrestricted in every field.
#   slot      the place on the page, from 1
#   repeat    1 for the repeat of a sticky ad, which was not drawn afresh
#   audience  the `signature` of a list of eligible ads that stands for all lists like it
#   context   the `value_code` of each feature, in the order of `Experiment.features`
CELL = np.dtype([("slot", "u1"), ("repeat", "u1"), ("audience", "<u8"), ("context", "<u4", MAX_FEATURES)])
# From a `value_code` to its feature and value.
ValueNames = dict[int, tuple[str, str]]


def lot_of(experiment: Experiment, user: str) -> int:
    """All of a user's views fall in one lot, so the scatter between lots shows what repeat users add to the noise."""
    return xxh3_64_intdigest(user.encode(), experiment.seed ^ 2) % LOTS


def signature(experiment: Experiment, eligible: Iterable[str] | None) -> int:
    """64 bits that stand for the ads that a visitor may not see. Similar lists differ in few bits."""
    if eligible is None:
        return 0
    return reduce(xor, map(experiment.arm_bits.get, set(eligible), repeat(0)), experiment.all_arm_bits)


def audience_field(signature: int, lot: int | None) -> str | None:
    """A decision's opaque `audience`. It is left out where it would say nothing."""
    if lot is None:
        return f"{signature:x}" if signature else None
    return f"{signature:x}.{lot}"


@lru_cache(2**14)
def read_audience_field(text: str) -> tuple[int, int | None]:
    """The signature and the lot. Raises ValueError for text that `audience_field` did not write."""
    digits, _, lot = text.partition(".")
    found = int(digits, 16), int(lot) if lot else None
    if not (0 <= found[0] < 2**64 and 0 <= (found[1] or 0) < LOTS):
        raise ValueError(text)
    return found


def value_text(value: str | int | bool | None) -> str:
    """So that 7 and "7" are one value, as are true and "true". A missing value is the empty text."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def value_code(feature: str, text: str) -> int:
    return (xxh32_intdigest(f"{feature}\0{text}".encode()) or 1) if text else 0


def context_codes(experiment: Experiment, contexts: Sequence[Context | None]) -> tuple[NDArray[np.uint32], ValueNames]:
    """A row of `CELL["context"]` for each context, and the names of the values in them."""
    codes, names = np.zeros((len(contexts), MAX_FEATURES), np.uint32), ValueNames()
    features = [(place, _Codes(feature, names)) for place, feature in enumerate(experiment.features) if feature]
    for first in range(0, len(contexts), _CONTEXTS_AT_ONCE):
        given = [context or {} for context in contexts[first : first + _CONTEXTS_AT_ONCE]]
        for place, code_of in features:
            values = map(dict.get, given, repeat(code_of.feature))
            codes[first : first + len(given), place] = np.fromiter(map(code_of.__getitem__, values), np.uint32)
    return codes, names


class _Codes(dict[object, int]):
    """One feature's `value_code`s by value, each worked out when it is first asked for and then added to `names`."""

    def __init__(self, feature: str, names: ValueNames) -> None:
        self.feature, self._names = feature, names

    def __missing__(self, value: str | int | bool | None) -> int:
        # As keys, True is 1 and False is 0, so these four are kept by how they are written.
        key = (repr(value),) if value in (0, 1) else value
        if key not in self:
            text = value_text(value)
            if code := self.setdefault(key, value_code(self.feature, text)):
                self._names[code] = self.feature, text
        return self[key]

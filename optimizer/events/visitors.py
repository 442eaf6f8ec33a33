"""What the counts keep of a visitor: which ads they could see, their features, and their lot. Never who they are."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from itertools import repeat
from operator import xor

import numpy as np
from xxhash import xxh3_64_intdigest

from optimizer.experiments.experiment import Experiment
from optimizer.limits import MAX_FEATURES

LOTS = 32

# Visitors who are alike in all that the counts know. Zero means unknown or unrestricted in every field.
#   slot      the place on the page, from 1
#   repeat    1 for the repeat of a sticky ad, which was not drawn afresh
#   audience  the `signature` of a list of eligible ads that stands for all lists like it
#   context   the `value_code` of each feature, in the order of `Experiment.features`
CELL = np.dtype([("slot", "u1"), ("repeat", "u1"), ("audience", "<u8"), ("context", "<u4", MAX_FEATURES)])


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

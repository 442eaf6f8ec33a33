"""Sorts eligible lists, of which nearly all may differ, into a bounded number of audiences."""

import numpy as np
from numpy.typing import NDArray

Signatures = NDArray[np.uint64]

MOST_AUDIENCES = 64


class Audiences:
    """An audience is named by the signature of one of its lists. Zero is the audience that may see every ad.

    Workers need not agree: two that divide the same lists differently only make finer audiences.
    """

    def __init__(self, known: Signatures) -> None:
        self._known = known[known != 0]

    def assign(self, signatures: Signatures) -> Signatures:
        """The audience of each list. A list that is like none so far may start one."""
        new = np.setdiff1d(signatures[signatures != 0], self._known)
        self._known = np.append(self._known, new[: max(MOST_AUDIENCES - len(self._known), 0)])
        if not len(self._known):
            return signatures
        nearest: Signatures = self._known[np.bitwise_count(signatures[:, None] ^ self._known).argmin(1)]
        return nearest * (signatures != 0)

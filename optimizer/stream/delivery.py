"""The DeliveryStore port: what caps, sticky users and budgets share between processes. All of it expires."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

# One ad that a user was given. A user's views are these records, joined in order of time. The fields are:
#   the time in epoch milliseconds, the ad's code, a digest of the request's id (by which a retry is recognised),
#   the slot, whether the user keeps this ad from now on, whether they were already keeping it, and the probability.
# claim.lua reads them by their positions.
VIEW = struct.Struct(">QIQB??d")


class Claim(NamedTuple):
    """A user's views as one process knows them, with those that it wants to add.

    A view that the store has and the claim lacks is *unseen*. It refutes the claim if it starts a sticky ad,
    answers one of the same requests, or belongs to an ad of which the store has `limit` views or more.
    """

    user: int  # a digest of the user's id
    views: bytes
    limit: int


class Unseen(NamedTuple):
    views: bytes
    refutes: bool


class Spending(NamedTuple):
    """One process's figures for one budgeted ad."""

    decided: int  # since it last reported
    counted: int  # impressions in its copy of the counts
    last_total: int  # what the store last answered, in case the store has lost it


class DeliveryStore(Protocol):
    """Experiments are named by their tokens. Each call is one atomic round trip, and may raise `Unavailable`."""

    def claim(self, token: str, claims: Sequence[Claim], now_ms: int, keep_ms: int) -> dict[int, Unseen]:
        """Store the views of each claim that is not refuted. Returns the unseen views of the users who have any."""

    def spend(self, token: str, spending: Mapping[int, Spending], now_ms: int, write_off: bool) -> list[int]:
        """Add decisions to each ad's total, by its code, and return the totals. None is less than `counted`.

        With `write_off`, decisions that have awaited their impressions for too long leave the total.
        """

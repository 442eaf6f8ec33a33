"""Frequency caps and sticky users: what a user's recent views allow them to see next."""

from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from optimizer.events.messages import Decision
from optimizer.experiments.durations import parse_duration
from optimizer.experiments.experiment import Experiment
from optimizer.stream.delivery import VIEW

# The views that a process remembers, for all experiments together. Forgetting a user costs a round trip at most.
REMEMBERED_BYTES, BYTES_FOR_A_USER = 32 * 2**20, 200
NO_CAP = 2**31


class Kept(NamedTuple):
    """An ad that a slot gets with no draw: a sticky one, or the answer to a request that is being retried."""

    arm: str
    probability: float
    sticky: bool
    is_retry: bool


class Standing(NamedTuple):
    capped: frozenset[str]
    kept: dict[int, Kept]  # by slot, from 1


UNRESTRICTED = Standing(frozenset(), {})


class UserRules:
    """One definition's cap and stickiness."""

    def __init__(self, experiment: Experiment) -> None:
        cap, sticky = experiment.definition.frequency_cap, experiment.definition.sticky
        self.cap = cap.views if cap else NO_CAP
        self._cap_ms = parse_duration(cap.per) if cap else 0
        self._sticky_ms = parse_duration(sticky) if sticky else 0
        self.keep_ms = max(self._cap_ms, self._sticky_ms)
        self.token, self._codes = experiment.token, experiment.codes
        self._arms = {code: arm for arm, code in experiment.codes.items()}
        self._seed = xxh3_64_intdigest(b"user", experiment.seed)

    def digest(self, text: str) -> int:
        """Stands for a user's or a request's id in the store."""
        return xxh3_64_intdigest(text.encode(), self._seed)

    def standing(self, views: bytes, request: int, now_ms: int) -> Standing:
        """For the request with this digest. Its own views, from an earlier try, count against no cap."""
        counted_from, kept_from, arms = now_ms - self._cap_ms, now_ms - self._sticky_ms, self._arms
        counts: dict[int, int] = {}
        kept, answered, capped = {}, {}, []
        for at, ad, of_request, slot, starts_sticky, repeat, probability in VIEW.iter_unpack(views):
            if ad not in arms:
                continue
            if of_request == request:
                answered[slot] = Kept(arms[ad], probability, repeat, is_retry=True)
                continue
            if starts_sticky and at > kept_from:
                kept[slot] = Kept(arms[ad], 1.0, True, is_retry=False)
            if at > counted_from:
                counts[ad] = count = counts.get(ad, 0) + 1
                if count == self.cap:
                    capped.append(arms[ad])
        return Standing(frozenset(capped), kept | answered) if capped or kept or answered else UNRESTRICTED

    def views_of(self, decisions: Sequence[Decision], request: int, standing: Standing) -> bytes:
        """What one request's decisions add to its user's views. The fallback and a retry add nothing."""
        views = b""
        for decision in decisions:
            arm, slot, repeat = decision.arm, decision.slot or 1, decision.sticky
            is_retry = (kept := standing.kept.get(slot)) and kept.is_retry and kept.arm == arm
            if arm and decision.group and not is_retry and (self._cap_ms or not repeat):
                flags = bool(self._sticky_ms) and not repeat, repeat
                views += VIEW.pack(decision.decided_at, self._codes[arm], request, slot, *flags, decision.probability)
        return views


def merged(views: bytes, others: bytes) -> bytes:
    both = views + others
    each = (both[start : start + VIEW.size] for start in range(0, len(both), VIEW.size))
    return b"".join(sorted(each, key=lambda view: VIEW.unpack(view)[0]))


class KnownViews:
    """The views that this process last knew for its recent users. They are a guess, which the store checks."""

    def __init__(self) -> None:
        # Two generations of users, by experiment token and digest. When the new one is full, the old one goes.
        self._new: dict[tuple[str, int], bytes] = {}
        self._old: dict[tuple[str, int], bytes] = {}
        self._size = 0

    def get(self, token: str, user: int, since_ms: int) -> bytes:
        views, start = self._new.get((token, user)) or self._old.get((token, user), b""), 0
        while start < len(views) and VIEW.unpack_from(views, start)[0] <= since_ms:
            start += VIEW.size
        return views[start:]

    def set(self, token: str, user: int, views: bytes) -> None:
        if self._size > REMEMBERED_BYTES // 2:
            self._old, self._new, self._size = self._new, {}, 0
        before = self._new.get((token, user))
        self._size += len(views) + (BYTES_FOR_A_USER if before is None else -len(before))
        self._new[token, user] = views

    def forget(self, token: str) -> None:
        self._new, self._old = ({k: v for k, v in some.items() if k[0] != token} for some in (self._new, self._old))

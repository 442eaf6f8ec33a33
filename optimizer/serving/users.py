"""Frequency caps and sticky users: what a user's recent views allow them to see next."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from optimizer.events.messages import Decision, Request
from optimizer.experiments.durations import parse_duration
from optimizer.experiments.experiment import Experiment
from optimizer.stream.delivery import View

# Users whose views a process remembers, for all experiments together. Forgetting one costs a round trip at most.
MOST_REMEMBERED = 50_000
NO_CAP = 2**31


class Kept(NamedTuple):
    """An ad that a slot gets with no draw: a sticky one, or the answer to a request that is being retried."""

    arm: str
    probability: float
    sticky: bool


class Standing(NamedTuple):
    capped: frozenset[str]
    kept: dict[int, Kept]  # by slot, from 1


UNRESTRICTED = Standing(frozenset(), {})


class UserRules:
    """One definition's cap and stickiness. A user's views are always in order of time."""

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

    def standing(self, views: Sequence[View], request: Request, now_ms: int) -> Standing:
        if not views:
            return UNRESTRICTED
        digest, counted_from, kept_from = self.digest(request.id), now_ms - self._cap_ms, now_ms - self._sticky_ms
        views = [view for view in views if view.ad in self._arms]
        counted = [view.ad for view in views if view.at > counted_from and view.request != digest]
        counts = Counter(counted) if len(counted) >= self.cap else {}
        capped = frozenset(self._arms[ad] for ad, count in counts.items() if count >= self.cap)
        kept = {v.slot: Kept(self._arms[v.ad], 1.0, True) for v in views if v.starts_sticky and v.at > kept_from}
        kept |= {v.slot: Kept(self._arms[v.ad], v.probability, v.repeat) for v in views if v.request == digest}
        return Standing(capped, kept)

    def views_of(self, decisions: Sequence[Decision], request: Request, known: Sequence[View]) -> list[View]:
        """What one request's decisions add to its user's views. The fallback and a retry add nothing."""
        digest, views = self.digest(request.id), []
        answered = [(view.ad, view.slot) for view in known if view.request == digest]
        for decision in decisions:
            if decision.arm and decision.probability and decision.decided_at and (self._cap_ms or not decision.sticky):
                ad, slot, repeat = self._codes[decision.arm], decision.slot or 1, decision.sticky
                if (ad, slot) not in answered:
                    starts_sticky = bool(self._sticky_ms) and not repeat
                    views.append(
                        View(decision.decided_at, ad, digest, slot, starts_sticky, repeat, decision.probability)
                    )
        return views


class KnownViews:
    """The views that this process last knew for its recent users. They are a guess, which the store checks."""

    def __init__(self) -> None:
        # Two generations of users by experiment token and digest: when the new one is full, the old one goes.
        self._new: dict[tuple[str, int], list[View]] = {}
        self._old: dict[tuple[str, int], list[View]] = {}

    def get(self, token: str, user: int, since_ms: int) -> list[View]:
        views = self._new.get((token, user)) or self._old.get((token, user)) or []
        return [view for view in views if view.at > since_ms]

    def set(self, token: str, user: int, views: list[View]) -> None:
        if len(self._new) >= MOST_REMEMBERED:
            self._old, self._new = self._new, {}
        self._new[token, user] = views

    def forget(self, token: str) -> None:
        self._new, self._old = ({k: v for k, v in some.items() if k[0] != token} for some in (self._new, self._old))

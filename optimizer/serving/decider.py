"""Keeps a chooser for each experiment, as fresh as a fixed part of the time allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from optimizer.counts.replica import Replica
from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.serving.decide import Chooser, policy_of
from optimizer.stream.ports import Clock

# Shares are renewed at this age, or once they have served this part of all impressions so far.
MAX_AGE_S = 0.4
MAX_SERVED_PART = 0.01
# Without new events, only the passing of time changes the shares.
MAX_UNCHANGED_AGE_S = 10
TIME_PART = 0.2


@dataclass(slots=True)
class _Kept:
    chooser: Chooser
    version: bytes
    built_at: float
    checked_at: float
    allowance: float


class Decider:
    """Does no I/O: callers bring the replica up to date. A change of definition always takes effect."""

    def __init__(self, replica: Replica, clock: Clock, burst_s: float, rng: np.random.Generator | None = None) -> None:
        self._rng = rng or np.random.default_rng()
        self._replica = replica
        self._clock = clock
        self._burst = burst_s
        self._credit = burst_s
        self._credited_at = clock()
        self._kept: dict[str, _Kept] = {}

    def decide(self, experiment: Experiment, requests: Sequence[Request]) -> list[Decision]:
        """A decision for each request, or for each of its slots, in order."""
        return self.current(experiment).decide(requests, int(self._clock() * 1000), self._rng)

    def take_pending_rows(self, experiment: Experiment) -> list[bytes]:
        return self.current(experiment).take_pending_rows(int(self._clock() * 1000))

    def serving_shares(self, experiment: Experiment) -> dict[str, float]:
        return self.current(experiment).serving_shares()

    def current(self, experiment: Experiment) -> Chooser:
        kept = self._kept.get(experiment.name)
        if kept is None or kept.chooser.experiment is not experiment:
            kept = self._build(experiment)
        return kept.chooser

    def is_due(self, experiment: Experiment, requests: int, clicked: bool) -> bool:
        """Whether these requests deserve newer counts than the chooser has."""
        kept = self._kept.get(experiment.name)
        if kept is None or kept.chooser.experiment is not experiment:
            return True
        policy = policy_of(experiment)
        # Policies that read the history are too dear to renew for every click.
        kept.allowance = -1 if clicked and not policy.uses_history else kept.allowance - requests
        return policy.spreads_batch or kept.allowance < 0 or abs(self._clock() - kept.checked_at) > MAX_AGE_S

    def renew(self, experiments: Iterable[Experiment]) -> list[Experiment]:
        """The most out of date first. Returns those for which there was no time."""
        now, left = self._clock(), []
        self._credit = min(self._credit + TIME_PART * abs(now - self._credited_at), self._burst)
        self._credited_at = now
        known = [(self._kept[e.name], e) for e in experiments if e.name in self._kept]
        for kept, experiment in sorted(known, key=lambda pair: pair[0].checked_at):
            if kept.version == self._replica.version(experiment) and 0 <= now - kept.built_at < MAX_UNCHANGED_AGE_S:
                kept.checked_at = now
            elif policy_of(experiment).spreads_batch:
                # These are cheap, and wrong unless they know of every decision.
                self._build(experiment)
            elif self._credit > 0:
                started = self._build(experiment).built_at
                self._credit -= min(abs(self._clock() - started), 1)
            else:
                left.append(experiment)
        return left

    def _build(self, experiment: Experiment) -> _Kept:
        now = self._clock()
        chooser = Chooser(experiment, self._replica.counts(experiment), int(now * 1000))
        old = self._kept.get(experiment.name)
        if old and old.chooser.experiment is experiment and old.chooser.unreported.any():
            chooser.expect_impressions(old.chooser.unreported)
        kept = _Kept(chooser, self._replica.version(experiment), now, now, MAX_SERVED_PART * chooser.impressions)
        self._kept[experiment.name] = kept
        return kept

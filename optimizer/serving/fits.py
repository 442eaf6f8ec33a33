"""Keeps a fit for each experiment, as fresh as a fixed part of the time allows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from threading import RLock

import numpy as np

from optimizer.counts.counts import Counts
from optimizer.counts.evidence import evidence_of
from optimizer.counts.replica import Replica
from optimizer.experiments.experiment import Experiment
from optimizer.policies import POLICIES
from optimizer.serving.fit import Fit
from optimizer.serving.spread import SpreadFit
from optimizer.stream.ports import Clock

# A fit is renewed at this age, or once it has served this part of all impressions so far.
MAX_AGE_S = 0.4
MAX_SERVED_PART = 0.01
# Without new events, only the passing of time changes the shares.
MAX_UNCHANGED_AGE_S = 10
TIME_PART = 0.1


def fit_of(experiment: Experiment, counts: Counts, now_ms: int, rng: np.random.Generator, last: Fit | None) -> Fit:
    policy = POLICIES[experiment.definition.policy](evidence_of(counts, experiment.definition.reward, now_ms))
    last = last if last and last.experiment is experiment else None
    if policy.spreads_batch:
        return SpreadFit(experiment, policy, last, rng)
    fit = Fit(experiment, policy, last)
    fit.prepare(last)
    return fit


@dataclass(slots=True)
class _Kept:
    fit: Fit
    version: object
    built_at: float
    checked_at: float
    # How many more requests it may serve.
    allowance: float


class Fits:
    """Does no I/O: callers bring the replica up to date, and hold `lock` for that if they use several threads."""

    def __init__(self, replica: Replica, clock: Clock, burst_s: float, rng: np.random.Generator) -> None:
        self.lock = RLock()
        self._replica, self._clock, self._rng = replica, clock, rng
        self._burst = self._credit = burst_s
        self._credited_at = clock()
        self._kept: dict[str, _Kept] = {}

    def find(self, experiment: Experiment) -> Fit | None:
        """None if there is no fit for this very definition, since a change must take effect at once."""
        kept = self._kept.get(experiment.token)
        return kept.fit if kept and kept.fit.experiment is experiment else None

    def current(self, experiment: Experiment) -> Fit:
        return self.find(experiment) or self._build(experiment)

    def impressions(self, experiment: Experiment) -> dict[str, int]:
        with self.lock:
            return dict(
                zip(experiment.arms, self._replica.counts(experiment).totals.impressions.tolist(), strict=False)
            )

    def would_serve(self, experiment: Experiment, requests: int) -> bool:
        """Whether the fit would serve these requests whatever is learned first."""
        if (fit := self.find(experiment)) is None or not fit.policy.uses_history:
            return False
        return not self._is_spent(self._kept[experiment.token], requests)

    def is_due(self, experiment: Experiment, requests: int, clicked: bool) -> bool:
        """Whether these requests deserve newer counts than the fit has."""
        if (fit := self.find(experiment)) is None:
            return True
        kept = self._kept[experiment.token]
        # Policies that read the history are too dear to renew for every click.
        kept.allowance = -1 if clicked and not fit.policy.uses_history else kept.allowance - requests
        return self._is_spent(kept, 0)

    def _is_spent(self, kept: _Kept, requests: int) -> bool:
        return kept.fit.must_be_current or kept.allowance < requests or abs(self._clock() - kept.checked_at) > MAX_AGE_S

    def renew(self, experiments: Iterable[Experiment]) -> list[Experiment]:
        """The most out of date first. Returns those for which there was no time."""
        now, left = self._clock(), []
        self._credit = min(self._credit + TIME_PART * abs(now - self._credited_at), self._burst)
        self._credited_at = now
        known = [(self._kept[e.token], e) for e in experiments if e.token in self._kept]
        for kept, experiment in sorted(known, key=lambda pair: pair[0].checked_at):
            if kept.version == self._replica.version(experiment) and 0 <= now - kept.built_at < MAX_UNCHANGED_AGE_S:
                kept.checked_at = now
            elif kept.fit.must_be_current:
                self._build(experiment)
            elif self._credit > 0:
                started = self._clock()
                self._build(experiment)
                self._credit -= min(abs(self._clock() - started), 1)
            else:
                left.append(experiment)
        return left

    def forget(self, tokens: Collection[str]) -> None:
        for token in tokens:
            self._kept.pop(token, None)

    def _build(self, experiment: Experiment) -> Fit:
        with self.lock:
            now, counts, last = self._clock(), self._replica.counts(experiment), self._kept.get(experiment.token)
            fit = fit_of(experiment, counts, int(now * 1000), self._rng, last.fit if last else None)
            allowance = MAX_SERVED_PART * int(counts.totals.impressions.sum())
            self._kept[experiment.token] = _Kept(fit, self._replica.version(experiment), now, now, allowance)
        return fit

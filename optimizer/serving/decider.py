"""The one Decider, which the worker, the server, the report and the metrics all use."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from optimizer.counts.counts import Counts
from optimizer.counts.journal import decided_frame
from optimizer.counts.replica import Replica
from optimizer.errors import AdbanditError
from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.policies import POLICIES
from optimizer.services import Services
from optimizer.serving.budgets import SYNC_MS, Budgets, Ledger
from optimizer.serving.draft import Draft
from optimizer.serving.fit import Fit
from optimizer.serving.fits import Fits, fit_of
from optimizer.serving.requests import refusals
from optimizer.serving.rules import Rules
from optimizer.serving.schedule import why_not_served
from optimizer.serving.users import KnownViews
from optimizer.stream.delivery import Unseen
from optimizer.stream.outage import Outage
from optimizer.stream.ports import Clock


def why_refused(experiment: Experiment) -> str | None:
    """The reason that every request for this experiment gets in place of an ad."""
    if experiment.unsupported or experiment.definition.policy not in POLICIES:
        return "unsupported"
    return "archived" if experiment.archived else None


def serving_shares(experiment: Experiment, counts: Counts, now_ms: int) -> dict[str, float]:
    """Each ad's share of all traffic now, for an average visitor who may see every ad."""
    if why_refused(experiment):
        return dict.fromkeys(experiment.arms, 0.0)
    impressions = dict(zip(experiment.arms, counts.totals.impressions.tolist(), strict=False))
    fit = fit_of(experiment, counts, now_ms, np.random.default_rng(), None)
    return fit.serving_shares(_closed(experiment, impressions, now_ms))


def _closed(experiment: Experiment, impressions: Mapping[str, int], now_ms: int) -> frozenset[str]:
    ads = experiment.definition.ads
    return frozenset(arm for arm in ads if why_not_served(experiment, arm, impressions.get(arm, 0), now_ms))


class Decider:
    """`decide` does everything, and blocks where a cap, stickiness or a budget needs the store.

    A server must not block. It takes the same steps itself: `rules` and `draft` on its event loop, and those
    that say "Blocks" in threads. Callers bring the replica up to date.
    Without `services`, it decides as it would with Redis away.
    """

    def __init__(
        self,
        replica: Replica,
        clock: Clock,
        burst_s: float,
        rng: np.random.Generator | None = None,
        services: Services | None = None,
    ) -> None:
        self.fits = Fits(replica, clock, burst_s, rng or np.random.default_rng())
        self._clock, self._services = clock, services
        self._budgets = Budgets(services) if services else None
        self._rules: dict[str, Rules] = {}
        self._known_views = KnownViews()
        self._users_away = _Away("Caps and sticky users hold only within each process.", clock)
        self._budgets_away = _Away("Ads with a budget are not served.", clock)

    def decide(self, experiment: Experiment, requests: Sequence[Request]) -> list[Decision]:
        """A decision for each request, or for each of its slots, in order."""
        if reason := why_refused(experiment):
            return [decision for request in requests for decision in refusals(request, reason)]
        rules, fit = self.rules(experiment), self.fits.current(experiment)
        if rules.schedule.budgeted and rules.schedule.ledger.age_ms(self._now_ms()) >= SYNC_MS:
            self.share_spending(experiment)
        if rules.users:
            draft = self.draft(fit, requests)
            while draft.claims:
                draft.settle(self.claim(draft))
            decisions = draft.decisions
        else:
            decisions = rules.choose(fit, requests, self._now_ms())
        if rules.schedule.budgeted and rules.schedule.ledger.has_news:
            self.share_spending(experiment)
        return decisions

    def rules(self, experiment: Experiment) -> Rules:
        rules = self._rules.get(experiment.token)
        if rules is None or rules.experiment is not experiment:
            rules = self._rules[experiment.token] = Rules(experiment, rules.schedule.ledger if rules else Ledger())
        return rules

    def draft(self, fit: Fit, requests: Sequence[Request]) -> Draft:
        """For an experiment with a cap or sticky users."""
        return Draft(self.rules(fit.experiment), fit, self._known_views, requests, self._now_ms())

    def claim(self, draft: Draft) -> dict[int, Unseen] | None:
        """Blocks. None if the store is away."""
        if self._services and self._users_away.may_try:
            with self._users_away:
                return self._services.delivery.claim(draft.users.token, draft.claims, draft.now_ms, draft.users.keep_ms)
        return None

    def share_spending(self, experiment: Experiment) -> None:
        """Blocks. If it fails, the experiment's totals grow stale and its budgeted ads stop."""
        rules = self._rules.get(experiment.token)
        if self._budgets and rules and rules.experiment is experiment and self._budgets_away.may_try:
            impressions = self.fits.impressions(experiment)
            with self._budgets_away:
                counted = {arm: impressions[arm] for arm in rules.schedule.budgeted}
                self._budgets.sync(experiment, rules.schedule.ledger, counted)

    def is_due(self, experiment: Experiment, requests: int, clicked: bool) -> bool:
        """Whether the caller should fetch the experiment's counts and `renew` it, before it decides these requests."""
        return not why_refused(experiment) and self.fits.is_due(experiment, requests, clicked)

    def renew(self, experiments: Iterable[Experiment]) -> list[Experiment]:
        """Blocks while it refits. Returns the experiments for which there was no time."""
        return self.fits.renew(experiment for experiment in experiments if not why_refused(experiment))

    def take_pending_rows(self, experiment: Experiment) -> list[bytes]:
        """Journal rows that tell other processes about this one's decisions, for the policies that need to know."""
        pending = fit.take_pending() if (fit := self.fits.find(experiment)) else {}
        return [decided_frame(experiment.codes[arm], count, self._now_ms()) for arm, count in pending.items()]

    def serving_shares(self, experiment: Experiment) -> dict[str, float]:
        if why_refused(experiment):
            return dict.fromkeys(experiment.arms, 0.0)
        impressions = self.fits.impressions(experiment) if experiment.definition.ads else {}
        return self.fits.current(experiment).serving_shares(_closed(experiment, impressions, self._now_ms()))

    def forget(self, tokens: Collection[str]) -> None:
        """Drop all that is kept for generations that were reset or deleted."""
        self.fits.forget(tokens)
        for token in tokens:
            if (rules := self._rules.pop(token, None)) and rules.users:
                self._known_views.forget(token)

    def _now_ms(self) -> int:
        return int(self._clock() * 1000)


class _Away:
    """Swallows the failure of a call to a server, and spaces out the next tries so that decisions need not wait."""

    def __init__(self, consequence: str, clock: Clock) -> None:
        self._outage, self._clock = Outage(consequence), clock
        self._failed_at = self._wait_s = 0.0

    @property
    def may_try(self) -> bool:
        return abs(self._clock() - self._failed_at) >= self._wait_s

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, AdbanditError):
            self._failed_at, self._wait_s = self._clock(), self._outage.failed(error)
        elif error is None:
            self._wait_s = 0
            self._outage.ended("Caps, sticky users and budgets are shared again.")
        return isinstance(error, AdbanditError)

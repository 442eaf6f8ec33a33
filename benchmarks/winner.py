"""How often a report names a winner or a lift, if read after every batch.

    python -m benchmarks.winner [RUNS [CASE]]

Requests go through the real Decider, and its decisions are counted as a worker would count them.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from monitoring.report.report import Report, build_report
from optimizer.counts.audiences import Audiences
from optimizer.counts.counts import Counts
from optimizer.counts.facts import GROUPS, MICROS, Facts
from optimizer.events.contexts import context_codes
from optimizer.events.messages import Request
from optimizer.events.visitors import CELL, read_audience_field
from optimizer.experiments.experiment import Definition, Experiment, FrequencyCap
from optimizer.serving.decider import Decider

START_MS, BATCH_MS = 1_767_225_600_000, 60_000
BOT = 0


@dataclass(frozen=True)
class Case:
    """A visitor clicks at the ad's rate × their own keenness × their kind's level × the tide."""

    rates: tuple[float, ...] = (0.04, 0.04)
    settings: dict = field(default_factory=dict)
    batches: int = 40
    batch: int = 500
    views_a_user: float = 1
    # The shape of the Gamma distribution of users' keenness. Keen users also come more often.
    keenness: float | None = None
    tide: float = 0
    value_sigma: float | None = None
    # The part of the requests that one user makes in the second quarter of the run, clicking the first ad every time.
    bot: float = 0
    # For each kind of visitor: its level, and the fields of its requests. Their mix follows the time of day.
    kinds: tuple[tuple[float, Callable[[np.random.Generator], dict]], ...] = ((1, lambda rng: {}),)


class World:
    """One run of a case. It stands in for the replica too."""

    def __init__(self, case, policy, seed):
        self.case, self.rng, self.step = case, np.random.default_rng(seed), 0
        arms = tuple(map(str, range(len(case.rates))))
        self.experiment = Experiment(f"run {seed}", Definition(arms, policy, **case.settings))
        self.counted, self.audiences = Counts.of(self.experiment), Audiences()
        self.decider = Decider(self, lambda: self.now_ms / 1000, np.inf, self.rng)
        users = round(case.batches * case.batch / case.views_a_user)
        self.keenness = self.rng.gamma(case.keenness, 1 / case.keenness, users) if case.keenness else None

    @property
    def now_ms(self):
        return START_MS + self.step * BATCH_MS

    def counts(self, experiment):
        return self.counted

    def version(self, experiment):
        return b"%d" % self.step

    def reports(self) -> Iterator[Report]:
        for _ in range(self.case.batches):
            self.decider.renew([self.experiment])
            self._serve()
            self.step += 1
            yield build_report(self.experiment, self.counted, self.now_ms)[0]

    def _serve(self):
        case, rng, day = self.case, self.rng, np.sin(self.step / 2)
        users, level = self._users()
        mix = 1 + 0.9 * day * (-1) ** np.arange(len(case.kinds))
        kinds = rng.choice(len(mix), case.batch, p=mix / mix.sum())
        requests = [
            Request(self.experiment.name, f"{self.step}-{place}", user=str(user), **case.kinds[kind][1](rng))
            for place, (user, kind) in enumerate(zip(users.tolist(), kinds.tolist(), strict=True))
        ]
        decisions = self.decider.decide(self.experiment, requests)
        served = [place for place, decision in enumerate(decisions) if decision.arm]
        level *= np.array([kind[0] for kind in case.kinds])[kinds] * (1 + case.tide * day)
        self._count([decisions[place] for place in served], level[served], users[served] == BOT)

    def _users(self):
        case, rng = self.case, self.rng
        if self.keenness is None:
            users, level = 1 + self.step * case.batch + np.arange(case.batch), np.ones(case.batch)
        else:
            users = rng.choice(len(self.keenness), case.batch, p=self.keenness / self.keenness.sum())
            users, level = users + 1, self.keenness[users] / (1 + 1 / case.keenness)
        users[rng.random(case.batch) < case.bot * (4 * self.step // case.batches == 1)] = BOT
        return users, level

    def _count(self, decisions, level, by_bot):
        case, rng, cell = self.case, self.rng, np.zeros(len(decisions), CELL)
        arms = np.array([int(decision.arm) for decision in decisions], np.int64)
        signatures, lots = zip(*(read_audience_field(decision.audience) for decision in decisions), strict=True)
        cell["audience"] = self.audiences.assign(np.array(signatures, np.uint64))
        cell["repeat"] = [decision.sticky for decision in decisions]
        cell["context"], names = context_codes(self.experiment, [decision.context for decision in decisions])
        clicks = np.where(by_bot, arms == 0, rng.random(len(arms)) < np.take(case.rates, arms) * level)
        values = clicks * rng.lognormal(0, case.value_sigma, len(arms)) if case.value_sigma else np.zeros(len(arms))
        columns = {"clicks": clicks, "micros": values * MICROS, "squares": values**2, "delay": 0}
        groups = [GROUPS.index(decision.group) for decision in decisions]
        self.counted.cells.name_values(names)
        self.counted.add(Facts.of(arms, self.now_ms, group=groups, lot=lots, cell=cell, impressions=1, **columns))


def targeted(ads, dropped=0.0):
    """Requests that list these ads, less some at random."""
    names = np.array([str(ad) for ad in ads])
    return lambda rng: {"eligible": tuple(names[rng.random(len(names)) >= dropped].tolist())}


def on(device):
    return lambda rng: {"context": {"device": device}}


HOLDOUT = {"holdout": 0.2}
EQUAL = {
    "plain": Case(settings=HOLDOUT),
    "tide": Case(settings=HOLDOUT, tide=0.6),
    "50 views a user": Case(settings=HOLDOUT, views_a_user=50, keenness=1),
    "sticky users": Case(settings={"sticky": "1d", **HOLDOUT}, views_a_user=10, keenness=1),
    "a cap": Case((0.04,) * 3, {"frequency_cap": FrequencyCap(3, "1d")}, views_a_user=5, keenness=0.7),
    "a bot": Case(settings=HOLDOUT, bot=0.04),
    "lognormal values": Case(settings={"reward": "value", **HOLDOUT}, value_sigma=2),
    "unequal audiences": Case(kinds=((0.5, targeted([0, 1])), (3, targeted([1])))),
    "unequal devices": Case(settings={"context": ("device",)}, kinds=((0.4, on("desk")), (2, on("phone")))),
    "30 ads in lists": Case(
        (0.04,) * 30,
        batches=20,
        batch=1000,
        kinds=(
            (0.5, targeted(range(20), 0.15)),
            (1, targeted(range(10, 29), 0.15)),
            (4, targeted(range(25, 30), 0.15)),
        ),
    ),
}
LEAD = Case((0.010, 0.013), {"holdout": 0.1}, batches=100, batch=4000)


def outcome(case, policy, seed):
    """The first winner or None, whether the lift's interval ever left zero, and whether a call was taken back."""
    winners, lifted = [], False
    for report in World(case, policy, seed).reports():
        winners.append(report.winner)
        lifted |= report.no_lift is None and not report.lift.low <= 0 <= report.lift.high
    taken_back = any(before and before != after for before, after in pairwise(winners))
    return next(filter(None, winners), None), lifted, taken_back


def main(runs="100", only=""):
    for name, case in (EQUAL | {"a lead of 30%": LEAD}).items():
        if only in name:
            # Runs take turns between the two policies that starve an ad that is behind.
            outcomes = [outcome(case, ("auto", "thompson")[run % 2], 2027_000 + run) for run in range(int(runs))]
            first, lifted, taken_back = (np.array(column) for column in zip(*outcomes, strict=True))
            called, last = first.astype(bool), first == str(len(case.rates) - 1)
            print(
                f"{name}: winner {called.mean():.1%} (the last ad {last.mean():.1%}), lift {lifted.mean():.1%}, "
                f"either {(called | lifted).mean():.1%}, taken back {taken_back.mean():.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

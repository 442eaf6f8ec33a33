"""Reports on generated counts, built without a worker."""

from zoneinfo import ZoneInfo

import numpy as np

from monitoring.report.report import build_report
from optimizer.counts.counts import Counts
from optimizer.counts.facts import GROUPS, MICROS, Facts
from optimizer.events.contexts import context_codes
from optimizer.events.visitors import CELL, LOTS
from optimizer.experiments.experiment import Definition, Experiment

START = 1_767_225_600_000
DAY = 86_400_000


def ads(count):
    return [f"Ad {number + 1}" for number in range(count)]


def made_up(arms, *, visitors=50_000, span=DAY, periods=50, times=None, name="spring", state=None, **definition):
    """The report and timeline of traffic that drifts towards the last ad, which is the best.

    `state` holds the experiment's `paused`, `retired` and `archived`.
    """
    rng = np.random.default_rng(0)
    experiment = Experiment(name, Definition(tuple(arms), "thompson", **definition), **state or {})
    codes = np.array(list(experiment.codes.values()))
    rates = rng.uniform(0.01, 0.04, len(codes))
    rates[len(arms) - 1] = 0.06
    holdout = experiment.definition.holdout
    counts = Counts.of(experiment)
    times = times or dict.fromkeys(START + np.arange(periods) * span // periods, visitors // periods)
    for step, (at, crowd) in enumerate(times.items()):
        weights = rates ** (10 * step / len(times))
        for group, part, shares in (("bandit", 1 - holdout, weights), ("holdout", holdout, np.ones(len(codes)))):
            shown = rng.multinomial(round(crowd * part), shares / shares.sum())
            clicks = rng.binomial(shown, rates)
            value = {"micros": clicks * int(2.5 * MICROS), "squares": clicks * 2.5**2}
            facts = Facts.of(
                range(len(codes)), at, group=GROUPS.index(group), impressions=shown, clicks=clicks, **value
            )
            counts.add(facts.only(shown > 0))
    return build_report(experiment, counts, int(max(times)))


class Tally:
    """An experiment whose counts a test writes row by row, a minute at a time."""

    def __init__(self, arms="ab", state=None, seed=None, **definition):
        """With a `seed` clicks are drawn. Without one they are the expected ones."""
        self.experiment = Experiment("spring", Definition(tuple(arms), "thompson", **definition), **state or {})
        self.counts, self.minute = Counts.of(self.experiment), 0
        self.rng = None if seed is None else np.random.default_rng(seed)

    def show(self, shown, rates, worth=0, *, context=None, group=None, lot=None, earns="clicks", **cell_fields):
        """`shown`, `rates` and `worth` are for each ad. The users are spread over all lots unless one is named."""
        shown = np.array(shown, np.int64)
        lots = np.arange(LOTS) if lot is None else np.array([lot])
        if self.rng:
            spread = self.rng.multinomial(shown, np.ones(len(lots)) / len(lots))
            hits = self.rng.binomial(spread, np.broadcast_to(rates, shown.shape)[:, None])
        else:
            turn = (np.arange(len(lots)) + 7 * self.minute) % len(lots)
            spread, hits = ((total[:, None] + turn) // len(lots) for total in (shown, np.rint(shown * rates)))
        cell, each = np.zeros((), CELL), np.broadcast_to(worth, shown.shape)[:, None]
        [cell["context"]], names = context_codes(self.experiment, [context])
        for name, value in cell_fields.items():
            cell[name] = value
        arm, place = np.indices(spread.shape).reshape(2, -1)
        amounts = {
            "impressions": spread,
            earns: hits,
            "micros": np.rint(hits * each * MICROS),
            "squares": hits * each**2,
        }
        columns = {name: amount.ravel() for name, amount in amounts.items()}
        at = START + self.minute * 60_000
        facts = Facts.of(arm, at, lot=lots[place], cell=cell, group=GROUPS.index(group), **columns)
        self.counts.cells.name_values(names)
        self.counts.add(facts.only((spread + hits).ravel() != 0), ZoneInfo(self.experiment.definition.timezone))
        return self

    def minutes(self, count):
        for _ in range(count):
            self.minute += 1
            yield self.minute

    def run(self, count, *row, **fields):
        for _ in self.minutes(count):
            self.show(*row, **fields)
        return self

    def report(self):
        return build_report(self.experiment, self.counts, START + self.minute * 60_000)[0]

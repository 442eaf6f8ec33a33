"""Reports on generated counts, built without a worker."""

import numpy as np

from monitoring.report.report import build_report
from optimizer.counts.counts import Counts
from optimizer.counts.facts import GROUPS, MICROS, Facts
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

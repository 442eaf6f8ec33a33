"""Scenarios made from data: an outcome matrix, or totals of past tests."""

from collections import defaultdict
from itertools import repeat
from pathlib import Path

import numpy as np

from adbandit.simulate.markets import Market, Recording, Scenario
from optimizer.errors import AdbanditError
from producer.files import FileOptions, Matrix, TotalsFile, read_file

BATCH = 100
ROUNDS_PER_TEST = 200_000


def read_recorded(path: Path, options: FileOptions) -> Scenario:
    file = read_file(path, options)
    notes = (file.description, *file.notices)
    if isinstance(file, Matrix):
        outcomes = np.concatenate(list(file.chunks()))

        def replay(runs: int, rng: np.random.Generator) -> Market:
            return Recording(np.tile(outcomes.mean(0), (runs, 1, 1)), outcomes=outcomes)

        return Scenario(path.name, replay, len(outcomes), BATCH, most_rounds=len(outcomes), notes=notes)
    if not isinstance(file, TotalsFile):
        raise AdbanditError(
            f"{path} is a log, which doesn't say what the other ads would have earned. "
            "Use `adbandit evaluate` on it, or simulate an outcome matrix or totals."
        )
    tests = _click_rates(file)
    if not tests:
        raise AdbanditError(f"{path} has no test in which two ads were shown.")

    def draw_tests(runs: int, rng: np.random.Generator) -> Market:
        chosen = [tests[test] for test in np.resize(rng.permutation(len(tests)), runs)]
        arms = max(map(len, chosen))
        return Market(np.array([[rates + [np.nan] * (arms - len(rates))] for rates in chosen]))

    if file.tests > 1:
        notes += (f"Each run takes the click rates of one of the {len(tests):,} tests with two ads or more.",)
    return Scenario(path.name, draw_tests, ROUNDS_PER_TEST, BATCH, notes=notes)


def _click_rates(file: TotalsFile) -> list[list[float]]:
    """For each test that compares ads, their rates over all its rows."""
    totals: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for chunk in file.chunks():
        rows = zip(chunk.tests or repeat(""), chunk.arms, chunk.impressions, chunk.clicks, strict=False)
        for test, arm, impressions, clicks in rows:
            shown, clicked = totals[test].get(arm, (0, 0))
            totals[test][arm] = shown + impressions, clicked + clicks
    tests = ([clicked / shown for shown, clicked in arms.values() if shown] for arms in totals.values())
    return [rates for rates in tests if len(rates) > 1]

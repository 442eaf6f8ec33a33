"""The context scenarios: a policy learns from real `Counts`, one run at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from adbandit.simulate.context_worlds import FEATURES, WORLDS, Served, Weather, World, play, world_of
from adbandit.simulate.engine import Outcome
from optimizer.arrays import Floats, Ints
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import evidence_of
from optimizer.counts.facts import Facts
from optimizer.counts.sparse import concatenated
from optimizer.events.contexts import context_codes
from optimizer.events.visitors import CELL, LOTS, signature
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.policies.base import Policy

# A server refits more often than this, which a simulation has no time for.
REFIT_GROWTH = 0.1
CONTEXT_SCENARIOS = {"context": tuple(WORLDS)} | {f"context-{world}": (world,) for world in WORLDS}


@dataclass(frozen=True)
class ContextScenario:
    world: str
    ads: int = 10
    rounds: int = 200_000
    batch: int = 1000
    policies: tuple[str, ...] = ("thompson", "auto")
    runs: int = 5
    weather: Weather | None = None
    declared: tuple[str, ...] = tuple(FEATURES)
    most_rounds: int = 10**8
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"context-{self.world}"


class PolicyPlayer:
    def __init__(self, world: World, policy: type[Policy], declared: tuple[str, ...]) -> None:
        arms = tuple(f"ad {arm}" for arm in range(world.rates.shape[1]))
        experiment = Experiment("simulation", Definition(arms=arms, context=declared))
        self.counts, self._world, self._kind = Counts.of(experiment), world, policy
        # The first contexts hold every value of every feature, so the codes of all kinds can be read off them.
        values = range(world.values.max() + 1)
        codes, names = context_codes(experiment, [dict.fromkeys(FEATURES, value) for value in values])
        self.counts.cells.name_values(names)
        self.cells = np.zeros(len(world.values), CELL)
        for place, feature in enumerate(declared):
            self.cells["context"][:, place] = codes[world.values[:, list(FEATURES).index(feature)], place]
        signatures = [signature(experiment, compress(arms, allowed)) for allowed in world.lists]
        self.cells["audience"] = np.array(signatures, np.uint64)[world.list_of]
        self._unread: list[Facts] = []
        self._seen = self._refit_at = 0

    def shares(self, kinds: Ints, at: int) -> Floats:
        if self._seen >= self._refit_at or self._kind.spreads_batch:
            self.catch_up(at)
            self._policy = self._kind(evidence_of(self.counts, "click", at))
            self._refit_at = int(self._seen * (1 + REFIT_GROWTH))
        lists, list_of = self._world.lists, self._world.list_of[kinds]
        if self._policy.uses_cells:
            return self._policy.shares_for(lists[list_of], len(kinds), self.cells[kinds])
        return self._policy.shares(lists, len(kinds))[list_of]

    def learn(self, served: Served) -> None:
        at, kinds, ads, _, clicked, delays = served
        lots = np.arange(self._seen, self._seen + len(ads)) % LOTS
        shown = Facts.of(ads, at, lot=lots, cell=self.cells[kinds], impressions=1)
        clicks = shown.only(clicked)
        self._unread += (
            shown,
            clicks._replace(impressions=clicks.clicks, clicks=clicks.impressions, delay=delays[clicked]),
        )
        self._seen += len(ads)

    def catch_up(self, now: int) -> None:
        """Count the impressions so far, and the clicks that have come."""
        if self._unread:
            facts = concatenated(self._unread)
            waiting = facts.shown_at + facts.delay > now
            self.counts.add(facts.only(~waiting) if waiting.any() else facts)
            self._unread = [facts.only(waiting)]


def simulate_context(
    scenario: ContextScenario,
    policy: type[Policy],
    runs: int,
    seed: int,
    advance: Callable[[float], object] = lambda share: None,
) -> Outcome:
    """Run `i` is in the world of seed `seed + i`. `advance` gets shares of the work, adding up to 1."""
    results = []
    for run_seed in range(seed, seed + runs):
        world = world_of(scenario.world, run_seed, scenario.ads)
        player = PolicyPlayer(world, policy, scenario.declared)
        results.append(list(play(world, player, run_seed, scenario.rounds, scenario.batch, scenario.weather)))
        advance(1 / runs)
    visitors, earned, optimum = np.transpose(results, (2, 0, 1))
    lost = optimum - earned
    return Outcome(lost.sum(1), optimum.sum(1), np.append(0, visitors[0]), np.append(0, lost.mean(0).cumsum()))

"""A policy fitted to one experiment's counts at one moment, and the draws from its shares."""

from collections.abc import Sequence
from itertools import islice
from typing import ClassVar

from xxhash import xxh3_64_intdigest

from optimizer.events.messages import Decision
from optimizer.experiments.experiment import Experiment
from optimizer.policies.base import Policy
from optimizer.policies.draw import BLOCK, points_of
from optimizer.serving.shares import traffic_shares
from optimizer.serving.tables import Kind, Table, TableMaker

# The batch for which the shares of a policy that spreads its batches are reported.
NOMINAL_BATCH = 100
# A fit forgets its tables when they and their keys name this many ads.
MOST_KEPT = 400_000
MOST_CARRIED_OVER = 160_000
COLD_PART = 0.05


class Fit:
    """Keeps a table for each kind of request that it has met, so that most draws need no numpy."""

    # Whether it is wrong unless it knows of every decision, and must be made again for each batch.
    must_be_current: ClassVar[bool] = False

    def __init__(self, experiment: Experiment, policy: Policy, last: Fit | None) -> None:
        """`last` is the same definition's fit so far, from which another thread may still be drawing."""
        self.experiment, self.policy = experiment, policy
        self._maker: TableMaker = last._maker if last else TableMaker(experiment)
        self.uses_context = bool(experiment.definition.context) and policy.uses_cells
        # A seed of its own, so that the draw says nothing about the holdout or the lot.
        self._seed = xxh3_64_intdigest(b"draw", experiment.seed)
        self._tables: dict[Kind, Table] = {}
        self._size = self._drawn = self._made = 0

    @property
    def is_cold(self) -> bool:
        """Whether many requests need a new table, which is far cheaper for several at once than for each."""
        return self._made > 3 + COLD_PART * self._drawn

    def draw(self, kinds: Sequence[Kind], ids: Sequence[str], now_ms: int) -> list[Decision]:
        """The same id gets the same ad while the shares stay, and mostly when they move a little."""
        self._drawn += len(ids)
        try:
            tables = list(map(self._tables.__getitem__, kinds))
        except KeyError:
            tables = self._look_up(kinds)
        return self._draw_from(tables, ids, now_ms)

    def serving_shares(self, closed: frozenset[str]) -> dict[str, float]:
        """Each ad's share of all traffic, for an average visitor who may see every ad."""
        experiment, rules = self.experiment, self.experiment.definition
        eligible = self._maker.masks([(False, None, closed, ())], len(self.policy.evidence.pending))
        if not eligible.any():
            return {arm: float(arm == self._no_ad("", 0).arm) for arm in experiment.arms}
        shares = traffic_shares(
            self._current(), eligible, NOMINAL_BATCH, min_share=rules.min_share, holdout=rules.holdout
        )
        return dict(zip(experiment.arms, shares[0].tolist(), strict=False))

    def prepare(self, last: Fit | None) -> None:
        """Make the tables that the last fit was asked for, so that requests need not wait for them one by one."""
        asked = list(last._tables) if last else []
        usual = (kind for kind in asked if kind[1] is None and not kind[2] and bool(kind[3]) is self.uses_context)
        self._look_up(
            list(islice(usual, MOST_CARRIED_OVER // max(len(self.experiment.arms), BLOCK)))
            or [(False, None, frozenset(), ())]
        )
        self._made = 0

    def take_pending(self) -> dict[str, int]:
        """The decisions for each ad that other processes must now be told of."""
        return {}

    def _current(self) -> Policy:
        return self.policy

    def _look_up(self, kinds: Sequence[Kind]) -> list[Table]:
        if self._size > MOST_KEPT:
            self._tables, self._size = {}, 0
        tables = list(map(self._tables.get, kinds))
        missing = dict.fromkeys(kind for kind, table in zip(kinds, tables, strict=True) if table is None)
        made = dict(self._maker.tables(self.policy, list(missing), NOMINAL_BATCH))
        self._tables.update(made)
        self._made += len(made)
        self._size += sum([len(table.arms) + len(kind[1] or ()) + BLOCK for kind, table in made.items()])
        return [table or made[kind] for kind, table in zip(kinds, tables, strict=True)]

    def _draw_from(self, tables: Sequence[Table], ids: Sequence[str], now_ms: int) -> list[Decision]:
        name = self.experiment.name
        return [
            Decision(name, id, t.arms[(place := t.pick(t.edges, point))], t.shares[place], t.group, now_ms)
            if t.group
            else self._no_ad(id, now_ms)
            for id, t, point in zip(ids, tables, points_of(ids, self._seed))  # noqa: B905
        ]

    def _no_ad(self, id: str, now_ms: int) -> Decision:
        experiment, fallback = self.experiment, self.experiment.definition.fallback
        if fallback and fallback not in experiment.paused:
            return Decision(experiment.name, id, fallback, decided_at=now_ms, reason="fallback")
        return Decision(experiment.name, id, None, reason="no_eligible_arm")

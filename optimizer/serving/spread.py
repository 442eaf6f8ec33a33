"""The fit for policies such as UCB, whose shares move with every decision that still awaits its impression."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from optimizer.events.messages import Decision
from optimizer.experiments.experiment import Experiment
from optimizer.policies.base import Policy
from optimizer.policies.draw import draw_spread
from optimizer.serving.fit import Fit
from optimizer.serving.tables import Kind

MOST_RETRIES_KNOWN = 4096


class Outstanding:
    """What one process has decided under a policy that spreads its batches. It passes from each fit to the next."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        # Running totals for each ad. One thread may add to the first while another replaces the second.
        self.decided, self.reported = Counter[str](), Counter[str]()
        # Every decision moves such a policy's shares, so only memory can give a retry the same ad.
        self.recent: dict[str, tuple[Kind, str | None, float | None]] = {}


class SpreadFit(Fit):
    """For policies that count decisions as impressions to come, so that requests in flight go to different ads."""

    must_be_current = True

    def __init__(self, experiment: Experiment, policy: Policy, last: Fit | None, rng: np.random.Generator) -> None:
        super().__init__(experiment, policy, last)
        self.outstanding: Outstanding = last.outstanding if isinstance(last, SpreadFit) else Outstanding(rng)
        self._in_evidence = self.outstanding.reported

    def draw(self, kinds: Sequence[Kind], ids: Sequence[str], now_ms: int) -> list[Decision]:
        decisions: dict[int, Decision] = {}
        alike: dict[Kind, list[int]] = {}
        for place, (kind, id) in enumerate(zip(kinds, ids, strict=True)):
            if (before := self.outstanding.recent.get(id)) and before[0] == kind:
                decisions[place] = Decision(self.experiment.name, id, before[1], before[2], "bandit", now_ms)
            else:
                alike.setdefault(kind, []).append(place)
        for kind, places in alike.items():
            some = [ids[place] for place in places]
            drawn = super().draw([kind] * len(some), some, now_ms) if kind[0] else self._spread(kind, some, now_ms)
            decisions.update(zip(places, drawn, strict=True))
        return [decisions[place] for place in range(len(ids))]

    def take_pending(self) -> dict[str, int]:
        before, now = self.outstanding.reported, Counter(dict(self.outstanding.decided))
        self.outstanding.reported = now
        return now - before

    def _spread(self, kind: Kind, ids: list[str], now_ms: int) -> list[Decision]:
        ((_, table),) = self._maker.tables(self._current(), [kind], len(ids))
        if len(ids) == 1 or not table.group:
            decisions = self._draw_from([table] * len(ids), ids, now_ms)
        else:
            places = draw_spread(np.asarray(table.shares), len(ids), self.outstanding.rng).tolist()
            name, drawn = self.experiment.name, zip(ids, places, strict=True)
            decisions = [Decision(name, id, table.arms[at], table.shares[at], "bandit", now_ms) for id, at in drawn]
        if table.group:
            self._remember(kind, decisions)
        return decisions

    def _remember(self, kind: Kind, decisions: list[Decision]) -> None:
        outstanding = self.outstanding
        outstanding.decided.update([decision.arm or "" for decision in decisions])
        if len(outstanding.recent) > 2 * MOST_RETRIES_KNOWN:
            outstanding.recent = dict(list(outstanding.recent.items())[-MOST_RETRIES_KNOWN:])
        outstanding.recent.update({d.id: (kind, d.arm, d.probability) for d in decisions[-MOST_RETRIES_KNOWN:]})

    def _current(self) -> Policy:
        """The policy, once it knows of the decisions that came after its evidence."""
        if not (since := self.outstanding.decided.items() - self._in_evidence.items()):
            return self.policy
        evidence, columns = self.policy.evidence, self.experiment.active_columns
        pending = evidence.pending.copy()
        for arm, decided in since:
            pending[columns[arm]] += decided - self._in_evidence[arm]
        return type(self.policy)(replace(evidence, pending=pending))

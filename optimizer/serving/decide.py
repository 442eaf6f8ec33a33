"""From counts to decisions: pauses, eligibility, the holdout, the floor and the draw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xxhash import xxh3_64_intdigest

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import evidence_of
from optimizer.counts.rows import decided_row
from optimizer.errors import AdbanditError
from optimizer.events.messages import Decision, Group, Request
from optimizer.experiments.experiment import Experiment
from optimizer.policies import POLICIES
from optimizer.policies.base import Policy
from optimizer.policies.draw import draw_spread

# A request's `eligible` list, where None allows every arm.
Eligible = tuple[str, ...] | None

MENUS_AT_ONCE = 128
MOST_DRAWN_AHEAD = 500
# The batch for which a batch-spreading policy's shares are reported.
NOMINAL_BATCH = 100


class Menu:
    """Each arm's probability for one set of eligible arms."""

    def __init__(self, shares: Floats, cumulative: Floats) -> None:
        self.shares, self._cumulative = shares, cumulative
        self._stock: list[int] = []
        self._served = 0

    def draw(self, count: int, rng: np.random.Generator) -> list[int]:
        """A busy menu draws ahead: each call to numpy lets another thread take over the interpreter."""
        if len(self._stock) < count:
            uniform = rng.random(count + min(self._served, MOST_DRAWN_AHEAD))
            self._stock = self._cumulative.searchsorted(uniform, "right").tolist()
        self._served += count
        drawn = self._stock[-count:]
        del self._stock[-count:]
        return drawn


def with_floor(shares: Floats, eligible: Bools, floor: float) -> Floats:
    """Raise eligible arms to the floor, at the cost of those above it in proportion to their excess."""
    if not floor:
        return shares
    excess = np.maximum(shares - floor, 0)
    spare = np.maximum(1 - floor * eligible.sum(-1, keepdims=True), 0)
    floored: Floats = floor * eligible + spare * excess / np.maximum(excess.sum(-1, keepdims=True), 1e-300)
    return floored


def in_holdout(experiment: Experiment, request: Request) -> bool:
    visitor = (request.user or request.id).encode()
    # A seed of its own, so that the group says nothing about where an id is stored.
    return xxh3_64_intdigest(visitor, experiment.seed ^ 1) < experiment.definition.holdout * 2**64


def refusal(request: Request, reason: str) -> Decision:
    return Decision(request.experiment, request.id, None, reason=reason)


def policy_of(experiment: Experiment) -> type[Policy]:
    if (name := experiment.definition.policy) not in POLICIES:
        raise AdbanditError(f"{experiment.name!r} uses the policy {name!r}, which this release lacks: upgrade it.")
    return POLICIES[name]


class Chooser:
    """Decides for one experiment, from its counts at one moment."""

    def __init__(self, experiment: Experiment, counts: Counts, now_ms: int) -> None:
        self.experiment = experiment
        self._kind = policy_of(experiment)
        self._evidence = evidence_of(counts, experiment.definition.reward, now_ms)
        self._policy: Policy | None = self._kind(self._evidence)
        self.impressions = float(self._evidence.impressions.sum())
        self._width = len(counts.codes)
        self._everything = self._mask(None)
        self._menus: dict[tuple[Group, Eligible], Menu | None] = {}
        # Decisions that the store does not yet count as pending.
        self.unreported: Ints = np.zeros(self._width, np.int64)
        if not self._kind.spreads_batch:
            # Now, so that whoever budgets the time for building choosers sees the whole cost.
            self._prepare("bandit", [None], NOMINAL_BATCH)

    def decide(self, requests: Sequence[Request], now_ms: int, rng: np.random.Generator) -> list[Decision]:
        """One decision for each request, in order."""
        alike = self._sort(requests)
        if len(alike) == 1:
            return self._serve(*alike.popitem()[0], requests, now_ms, rng)
        decisions: dict[int, Decision] = {}
        kinds = list(alike)
        # Shares that spread a batch depend on the decisions before them, so they cannot be prepared together.
        together: tuple[Group, ...] = ("holdout",) if self._kind.spreads_batch else ("holdout", "bandit")
        for first in range(0, len(kinds), MENUS_AT_ONCE):
            some = kinds[first : first + MENUS_AT_ONCE]
            for group in together:
                self._prepare(group, [eligible for of, eligible in some if of == group], NOMINAL_BATCH)
            for kind in some:
                served = self._serve(*kind, [requests[place] for place in alike[kind]], now_ms, rng)
                decisions.update(zip(alike[kind], served, strict=True))
        return [decisions[place] for place in range(len(requests))]

    def serving_shares(self) -> dict[str, float]:
        """Each arm's share of all traffic now, for requests that allow every arm."""
        shares = np.zeros(self._width)
        if self.experiment.active:
            holdout, everything = self.experiment.definition.holdout, self._everything[None]
            shares += holdout * self._shares("holdout", everything, NOMINAL_BATCH)[0]
            shares += (1 - holdout) * self._shares("bandit", everything, NOMINAL_BATCH)[0]
        return dict(zip(self.experiment.arms, shares.tolist(), strict=False))

    def take_pending_rows(self, now_ms: int) -> list[bytes]:
        """Journal rows that tell other processes about this one's decisions."""
        if not self._kind.spreads_batch:
            return []
        counts, self.unreported = self.unreported.tolist(), np.zeros_like(self.unreported)
        return [
            decided_row(code, n, now_ms) for code, n in zip(self.experiment.codes.values(), counts, strict=False) if n
        ]

    def expect_impressions(self, counts: Ints) -> None:
        """Count decisions as pending. `counts` may stop short of arms that were unknown at the time."""
        counts = np.append(counts, np.zeros(self._width, np.int64))[: self._width]
        self.unreported += counts
        self._evidence = replace(self._evidence, pending=self._evidence.pending + counts)
        self._policy = None

    def _sort(self, requests: Sequence[Request]) -> dict[tuple[Group, Eligible], list[int]]:
        """The places of the requests that get the same shares."""
        holdout = self.experiment.definition.holdout
        if not holdout and all(request.eligible is None for request in requests):
            return {("bandit", None): []}
        alike: dict[tuple[Group, Eligible], list[int]] = {}
        for place, request in enumerate(requests):
            group: Group = "holdout" if holdout and in_holdout(self.experiment, request) else "bandit"
            alike.setdefault((group, request.eligible), []).append(place)
        return alike

    def _serve(
        self,
        group: Group,
        eligible: Eligible,
        requests: Sequence[Request],
        now_ms: int,
        rng: np.random.Generator,
    ) -> list[Decision]:
        if (group, eligible) not in self._menus:
            self._prepare(group, [eligible], len(requests))
        menu = self._menus[group, eligible]
        if menu is None:
            reason = "archived" if self.experiment.archived else "no_eligible_arm"
            return [refusal(request, reason) for request in requests]
        if self._kind.spreads_batch and group == "bandit":
            drawn = draw_spread(menu.shares, len(requests), rng).tolist()
            self.expect_impressions(np.bincount(drawn, minlength=self._width))
            del self._menus[group, eligible]
        else:
            drawn = menu.draw(len(requests), rng)
        name, arms, share_of = self.experiment.name, self.experiment.arms, menu.shares.item
        chosen = zip(requests, drawn, strict=True)
        return [Decision(name, request.id, arms[arm], share_of(arm), group, now_ms) for request, arm in chosen]

    def _prepare(self, group: Group, lists: list[Eligible], batch: int) -> None:
        """Work out the missing menus, all in one call to the policy."""
        if len(self._menus) > 2 * MENUS_AT_ONCE:
            self._menus.clear()
        lists = [eligible for eligible in lists if (group, eligible) not in self._menus]
        masks = {eligible: self._everything if eligible is None else self._mask(eligible) for eligible in lists}
        self._menus.update({(group, eligible): None for eligible in lists})
        if possible := [eligible for eligible in lists if masks[eligible].any()]:
            shares = self._shares(group, np.array([masks[eligible] for eligible in possible]), batch)
            cumulative = shares.cumsum(-1)
            for eligible, *menu in zip(possible, shares, cumulative / cumulative[:, -1:], strict=True):
                self._menus[group, eligible] = Menu(*menu)

    def _shares(self, group: Group, masks: Bools, batch: int) -> Floats:
        if group == "holdout":
            uniform: Floats = masks / masks.sum(-1, keepdims=True)
            return uniform
        self._policy = self._policy or self._kind(self._evidence)
        shares = with_floor(self._policy.shares(masks, batch), masks, self.experiment.definition.min_share)
        # A decision comes back as an impression, which refuses a probability that rounding took past 1.
        return np.minimum(shares, 1)

    def _mask(self, eligible: Eligible) -> Bools:
        columns = self.experiment.active_columns
        mask = np.zeros(self._width, np.bool_)
        mask[list(columns.values()) if eligible is None else [columns[a] for a in eligible if a in columns]] = True
        return mask


def serving_shares(experiment: Experiment, counts: Counts, now_ms: int) -> dict[str, float]:
    return Chooser(experiment, counts, now_ms).serving_shares()

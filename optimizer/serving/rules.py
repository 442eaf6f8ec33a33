"""One definition's way from requests to decisions: rules, eligible ads, shares, a draw."""

from collections.abc import Sequence
from itertools import chain, repeat
from operator import attrgetter

from optimizer.events.messages import Context, Decision, Group, Request
from optimizer.events.visitors import audience_field, lot_of, signature
from optimizer.experiments.experiment import Experiment
from optimizer.serving.budgets import Ledger
from optimizer.serving.fit import Fit
from optimizer.serving.requests import ContextReader, in_holdout, slot_id
from optimizer.serving.schedule import Schedule
from optimizer.serving.tables import Eligible, Kind
from optimizer.serving.users import UNRESTRICTED, Standing, UserRules

# Few enough to stay in the processor's cache from one step to the next.
REQUESTS_AT_ONCE = 1000

_slots_of = attrgetter("slots")


class Rules:
    """Each step works on a whole batch, and is skipped where the definition and the requests don't call for it."""

    def __init__(self, experiment: Experiment, ledger: Ledger) -> None:
        definition = experiment.definition
        self.experiment, self.schedule = experiment, Schedule(experiment, ledger)
        self.users = UserRules(experiment) if definition.frequency_cap or definition.sticky else None
        self._contexts = ContextReader(definition.context) if definition.context else None
        self._creatives = {arm: ad.data for arm, ad in definition.ads.items() if ad.data is not None}

    def choose(
        self, fit: Fit, requests: Sequence[Request], now_ms: int, standings: Sequence[Standing] = ()
    ) -> list[Decision]:
        """A decision for each request, or for each of its slots. `standings` has one for each request, or none."""
        schedule = self.schedule
        if not schedule.budgeted and len(requests) <= REQUESTS_AT_ONCE:
            return self._choose(fit, requests, standings, schedule.closed(now_ms), now_ms)
        decisions, first = [], 0
        while first < len(requests):
            closed = schedule.closed(now_ms)
            # A budget may run out part of the way through a batch.
            size = min(schedule.safe_requests(len(requests) - first), REQUESTS_AT_ONCE)
            part = slice(first, first := first + size)
            chosen = self._choose(fit, requests[part], standings[part], closed, now_ms)
            schedule.spend(chosen)
            decisions += chosen
        return decisions

    def _choose(
        self, fit: Fit, requests: Sequence[Request], standings: Sequence[Standing], closed: frozenset[str], now_ms: int
    ) -> list[Decision]:
        # 1. Sort the requests into kinds, by all that their shares depend on.
        contexts = self._contexts.read(requests) if self._contexts else []
        values = self._contexts.values(contexts) if self._contexts and fit.uses_context else repeat(())
        held_out = in_holdout(self.experiment, requests) if self.experiment.definition.holdout else repeat(False)
        lists = [request.eligible for request in requests]
        barred = [closed | standing.capped for standing in standings] if standings else repeat(closed)
        kinds = list(zip(held_out, lists, barred, values))  # noqa: B905
        audiences = self._audiences(requests, lists, standings)
        # 2. Draw from each kind's shares.
        if any(map(_slots_of, requests)) or (standings and any(s.kept for s in standings)):
            pages = self._fill_slots(fit, requests, kinds, standings or [UNRESTRICTED] * len(requests), now_ms)
            decisions = list(chain.from_iterable(pages))
            contexts, audiences = _for_each_slot(contexts, pages), _for_each_slot(audiences, pages)
        else:
            decisions = fit.draw(kinds, [request.id for request in requests], now_ms)
        # 3. Add what the impression needs, and what the page shows.
        if contexts or audiences or self._creatives:
            self._complete(decisions, contexts, audiences)
        return decisions

    def _audiences(
        self, requests: Sequence[Request], lists: list[Eligible], standings: Sequence[Standing]
    ) -> list[str | None]:
        """An audience is what the caller and the cap leave. Pauses, flights and budgets are the same for everyone."""
        experiment, users = self.experiment, [request.user for request in requests]
        if standings:
            lists = [
                tuple(set(experiment.definition.arms if eligible is None else eligible) - capped)
                if capped
                else eligible
                for eligible, (capped, _) in zip(lists, standings, strict=True)
            ]
        if not any(lists) and not any(users):
            return []
        signatures = {eligible: signature(experiment, eligible) for eligible in set(lists)}
        lots = [lot_of(experiment, user) if user else None for user in users]
        return list(map(audience_field, map(signatures.__getitem__, lists), lots, strict=True))

    def _fill_slots(
        self, fit: Fit, requests: Sequence[Request], kinds: list[Kind], standings: Sequence[Standing], now_ms: int
    ) -> list[list[Decision]]:
        """Slot by slot, each from the ads that are left, so that each probability is true given the slots before."""
        kept = [self._keep(*each, now_ms) for each in zip(requests, kinds, standings, strict=True)]
        barred = [kind[2].union([d.arm or "" for d in ads.values()]) for kind, ads in zip(kinds, kept, strict=True)]
        pages: list[list[Decision]] = [[] for _ in requests]
        waiting, slot = list(range(len(requests))), 1
        while waiting:
            free = [place for place in waiting if slot not in kept[place]]
            narrowed = [(kinds[place][0], kinds[place][1], barred[place], kinds[place][3]) for place in free]
            drawn = iter(fit.draw(narrowed, [_id(requests[place], slot) for place in free], now_ms))
            for place in waiting:
                decision, request = kept[place].get(slot) or next(drawn), requests[place]
                pages[place].append(decision)
                if request.slots:
                    decision.slot, decision.request = slot, request.id
                    if decision.group and slot < request.slots:
                        barred[place] |= {decision.arm or ""}
            waiting = [place for place in waiting if (requests[place].slots or 1) > slot]
            slot += 1
        return pages

    def _keep(self, request: Request, kind: Kind, standing: Standing, now_ms: int) -> dict[int, Decision]:
        """By slot, the ads that the user keeps and may still see."""
        (held_out, eligible, barred, _), experiment = kind, self.experiment
        decisions: dict[str, tuple[int, Decision]] = {}
        for slot, (arm, probability, sticky, _) in standing.kept.items():
            is_open = arm in experiment.active_columns and arm not in barred and (eligible is None or arm in eligible)
            if is_open and slot <= (request.slots or 1):
                group: Group = "holdout" if held_out else "bandit"
                kept = Decision(experiment.name, _id(request, slot), arm, probability, group, now_ms, sticky=sticky)
                decisions.setdefault(arm, (slot, kept))
        return dict(decisions.values())

    def _complete(self, decisions: list[Decision], contexts: list[Context | None], audiences: list[str | None]) -> None:
        for decision, context in zip(decisions, contexts):  # noqa: B905
            decision.context = context
        for decision, audience in zip(decisions, audiences):  # noqa: B905
            decision.audience = audience
        for decision in decisions if self._creatives else ():
            decision.data = self._creatives.get(decision.arm or "")


def _id(request: Request, slot: int) -> str:
    return slot_id(request.id, slot) if request.slots else request.id


def _for_each_slot[T](column: list[T], pages: list[list[Decision]]) -> list[T]:
    return [value for value, page in zip(column, pages, strict=False) for _ in page]

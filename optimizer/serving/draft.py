"""Decisions under a cap or stickiness, which stand once the store has accepted them.

1. Decide from the views that this process knows for each user.
2. Send the store a claim for each user: those views and the new ones. It checks and stores all in one call.
3. If another process has changed what a user may see, the claim is refuted: decide again for that user.

Whether a claim is refuted does not depend on what was drawn, so the probabilities stay true.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice

from optimizer.events.messages import Decision, Request
from optimizer.serving.users import UNRESTRICTED, KnownViews, Standing, UserRules
from optimizer.stream.delivery import Claim, Unseen

Choose = Callable[[Sequence[Request], Sequence[Standing]], list[Decision]]


class Draft:
    """Does no I/O. While it has `claims`, the caller sends them to the store and passes the answer to `settle`."""

    def __init__(
        self,
        rules: UserRules,
        known: KnownViews,
        requests: Sequence[Request],
        now_ms: int,
        choose: Choose,
        withdraw: Callable[[list[Decision]], None],
    ) -> None:
        self.rules, self.now_ms = rules, now_ms
        self._known, self._requests, self._choose, self._withdraw = known, requests, choose, withdraw
        self.answers: list[list[Decision]] = [[] for _ in requests]
        self.claims: list[Claim] = []
        # The places of each user's requests, and how many of the views in their claim were known before.
        self._places: dict[int, list[int]] = {}
        self._known_before: dict[int, int] = {}
        anonymous = []
        for place, request in enumerate(requests):
            (self._places.setdefault(rules.digest(request.user), []) if request.user else anonymous).append(place)
        self._answer(anonymous, [UNRESTRICTED] * len(anonymous))
        self._propose(list(self._places))

    @property
    def decisions(self) -> list[Decision]:
        return list(chain.from_iterable(self.answers))

    def settle(self, unseen: Mapping[int, Unseen] | None) -> None:
        """None says that the store is away. The decisions then stand unchecked, and say that they are stale."""
        refuted = []
        for user, views, _ in self.claims:
            views = list(views)
            if unseen is None:
                for decision in self._decisions_of(user):
                    decision.stale = True
            elif user in unseen:
                if unseen[user].refutes:
                    refuted.append(user)
                    del views[self._known_before[user] :]
                    self._withdraw(self._decisions_of(user))
                views = sorted(views + unseen[user].views)
            self._known.set(self.rules.token, user, views)
        self._propose(refuted)
        # The store has just told us these users' views, so only a claim that adds one needs sending.
        self.claims = [claim for claim in self.claims if len(claim.views) > self._known_before[claim.user]]

    def _propose(self, users: list[int]) -> None:
        rules, requests = self.rules, self._requests
        views = {user: self._known.get(rules.token, user, self.now_ms - rules.keep_ms) for user in users}
        self._known_before = {user: len(views[user]) for user in users}
        # A user's second request depends on their first, so all first requests are decided together, and so on.
        waiting, turn = users, 0
        while waiting:
            places = [self._places[user][turn] for user in waiting]
            asking = list(zip(waiting, places, strict=True))
            self._answer(places, [rules.standing(views[user], requests[at], self.now_ms) for user, at in asking])
            for user, at in asking:
                views[user] += rules.views_of(self.answers[at], requests[at], views[user])
            turn += 1
            waiting = [user for user in waiting if len(self._places[user]) > turn]
        # An ad that has this many views may reach its cap before the user's last request.
        self.claims = [Claim(user, views[user], max(rules.cap - len(self._places[user]) + 1, 0)) for user in users]

    def _answer(self, places: list[int], standings: list[Standing]) -> None:
        if places:
            requests = [self._requests[place] for place in places]
            decisions = iter(self._choose(requests, standings))
            for place, request in zip(places, requests, strict=True):
                self.answers[place] = list(islice(decisions, request.slots or 1))

    def _decisions_of(self, user: int) -> list[Decision]:
        return [decision for place in self._places[user] for decision in self.answers[place]]

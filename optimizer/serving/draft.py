"""Decisions under a cap or stickiness, which stand once the store has accepted them.

1. Decide from the views that this process knows for each user.
2. Send the store a claim for each user: those views and the new ones. It checks and stores all in one call.
3. If another process has changed what a user may see, the claim is refuted: decide again for that user.

Whether a claim is refuted does not depend on what was drawn, so the probabilities stay true.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

from optimizer.events.messages import Decision, Request
from optimizer.serving.fit import Fit
from optimizer.serving.requests import by_request
from optimizer.serving.rules import Rules
from optimizer.serving.users import UNRESTRICTED, KnownViews, Standing, merged
from optimizer.stream.delivery import Claim, Unseen


class Draft:
    """Does no I/O. While it has `claims`, the caller sends them to the store and passes the answer to `settle`."""

    def __init__(self, rules: Rules, fit: Fit, known: KnownViews, requests: Sequence[Request], now_ms: int) -> None:
        assert rules.users
        self.users, self.now_ms = rules.users, now_ms
        self._rules, self._fit, self._known, self._requests = rules, fit, known, requests
        self.answers: list[list[Decision]] = [[] for _ in requests]
        self.claims: list[Claim] = []
        # The places of each user's requests, and how many bytes of the views in their claim were known before.
        self._places: dict[int, list[int]] = {}
        self._known_before: dict[int, int] = {}
        anonymous = []
        for place, request in enumerate(requests):
            if request.user:
                self._places.setdefault(self.users.digest(request.user), []).append(place)
            else:
                anonymous.append(place)
        self._answer(anonymous, [UNRESTRICTED] * len(anonymous))
        self._propose(list(self._places))

    @property
    def decisions(self) -> list[Decision]:
        return list(chain.from_iterable(self.answers))

    def settle(self, unseen: Mapping[int, Unseen] | None) -> None:
        """None says that the store is away. The decisions then stand unchecked, and say that they are stale."""
        refuted = []
        for user, views, _ in self.claims:
            if unseen is None:
                for decision in self._decisions_of(user):
                    decision.stale = True
            elif user in unseen:
                if unseen[user].refutes:
                    refuted.append(user)
                    views = views[: self._known_before[user]]
                    self._rules.schedule.refund(self._decisions_of(user))
                views = merged(views, unseen[user].views)
            self._known.set(self.users.token, user, views)
        self._propose(refuted)
        # The store has just told us these users' views, so only a claim that adds one needs sending.
        self.claims = [claim for claim in self.claims if len(claim.views) > self._known_before[claim.user]]

    def _propose(self, users: list[int]) -> None:
        rules, requests = self.users, self._requests
        views = {user: self._known.get(rules.token, user, self.now_ms - rules.keep_ms) for user in users}
        self._known_before = {user: len(views[user]) for user in users}
        # A user's second request depends on their first, so all first requests are decided together, and so on.
        waiting, turn = users, 0
        while waiting:
            places = [self._places[user][turn] for user in waiting]
            asking = [(user, rules.digest(requests[at].id), at) for user, at in zip(waiting, places, strict=True)]
            standings = [rules.standing(views[user], request, self.now_ms) for user, request, _ in asking]
            self._answer(places, standings)
            for (user, request, at), standing in zip(asking, standings, strict=True):
                views[user] += rules.views_of(self.answers[at], request, standing)
            turn += 1
            waiting = [user for user in waiting if len(self._places[user]) > turn]
        # An ad that has this many views may reach its cap before the user's last request.
        self.claims = [Claim(user, views[user], max(rules.cap - len(self._places[user]) + 1, 0)) for user in users]

    def _answer(self, places: list[int], standings: list[Standing]) -> None:
        if places:
            requests = [self._requests[place] for place in places]
            decisions = self._rules.choose(self._fit, requests, self.now_ms, standings)
            for place, answer in zip(places, by_request(decisions, requests), strict=True):
                self.answers[place] = answer

    def _decisions_of(self, user: int) -> list[Decision]:
        return [decision for place in self._places[user] for decision in self.answers[place]]

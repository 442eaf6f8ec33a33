"""What the Decider reads from a request, and how it names its answers."""

from collections.abc import Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from optimizer.events.messages import Context, Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.limits import MAX_NAME_LENGTH

# The value of each declared feature, in order. None stands for a missing one.
Values = tuple[Any, ...]

# Short numbers are ordinary values, such as an age or a flag, even for a user whose id happens to be the same.
LONGEST_ORDINARY_NUMBER = 3


def refusal(request: Request, reason: str) -> Decision:
    return Decision(request.experiment, request.id, None, reason=reason)


def refusals(request: Request, reason: str) -> list[Decision]:
    """One for each slot."""
    if not request.slots:
        return [refusal(request, reason)]
    return [
        Decision(request.experiment, slot_id(request.id, slot), None, slot=slot, request=request.id, reason=reason)
        for slot in range(1, request.slots + 1)
    ]


def by_request(decisions: Sequence[Decision], requests: Sequence[Request]) -> list[list[Decision]]:
    if len(decisions) == len(requests):
        return [[decision] for decision in decisions]
    remaining = iter(decisions)
    return [list(islice(remaining, request.slots or 1)) for request in requests]


def slot_id(request_id: str, slot: int) -> str:
    """The end of an id that has no room for the suffix gives way to a digest of the whole."""
    if len(request_id) > MAX_NAME_LENGTH - 3:
        request_id = request_id[: MAX_NAME_LENGTH - 35] + xxh3_128_hexdigest(request_id.encode())
    return f"{request_id}~{slot}"


def in_holdout(experiment: Experiment, requests: Sequence[Request]) -> list[bool]:
    # A seed of its own, so that the group says nothing about the draw or the lot.
    seed, limit = experiment.seed ^ 1, int(experiment.definition.holdout * 2**64)
    return [xxh3_64_intdigest((request.user or request.id).encode(), seed) < limit for request in requests]


class ContextReader:
    """Keeps of each request's context only the declared features, and never the user's id."""

    def __init__(self, features: Sequence[str]) -> None:
        self._features, self._covers = features, frozenset(features).issuperset
        # Given only one key, an itemgetter would return the value itself and not a tuple.
        self._values_of = itemgetter(*features, *features[: len(features) == 1])

    def read(self, requests: Sequence[Request]) -> list[Context | None]:
        contexts: list[Any] = [request.context for request in requests]
        users = [request.user for request in requests if request.user]
        # Most callers send exactly the declared features, and then their contexts serve as they are.
        is_full = all(contexts) and sum(map(len, contexts)) == len(self._features) * len(contexts)
        if is_full and all(map(self._covers, contexts)) and not (users and _leaks(users, contexts)):
            return contexts
        return [self._declared(request) or None for request in requests]

    def values(self, contexts: Sequence[Any]) -> list[Values]:
        try:
            return list(map(self._values_of, contexts))
        except KeyError, TypeError:
            return [tuple(map((context or {}).get, self._features)) for context in contexts]

    def _declared(self, request: Request) -> Context:
        context, hidden = request.context or {}, (None, *_spellings(request.user))
        return {feature: value for feature in self._features if (value := context.get(feature)) not in hidden}


def _spellings(user: str | None) -> tuple[str | int, ...]:
    """The values that would give this user's id away."""
    if user and user.isdecimal():
        return (user, int(user)) if len(user) > LONGEST_ORDINARY_NUMBER else ()
    return (user,) if user else ()


def _leaks(users: list[str], contexts: list[Context]) -> bool:
    """Whether any value in these contexts may be one of these users' ids."""
    suspects = {*users, *map(int, filter(str.isdecimal, users))}
    return not suspects.isdisjoint(chain.from_iterable(map(dict.values, contexts)))

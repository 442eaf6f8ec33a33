"""A batch's requests, by experiment, and where their decisions go."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice

from optimizer.encoding import encode
from optimizer.events.messages import Decision, Request
from optimizer.serving.rules import REQUESTS_AT_ONCE

Decide = Callable[[list[Request]], list[Decision]]


class Asked:
    """One experiment's requests. They are decided together, and answered in the order of their partitions."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        # For each run of requests: its partition's list of decisions, and how many decisions the run is due.
        self._outboxes: list[tuple[list[bytes], int]] = []

    def add(self, requests: list[Request], outbox: list[bytes]) -> None:
        self.requests += requests
        self._outboxes.append((outbox, sum([request.slots or 1 for request in requests])))

    def answer(self, decide: Decide) -> None:
        """Fills the outboxes, and uses up the requests."""
        encoded = map(encode, chain.from_iterable(map(decide, self._take())))
        for outbox, count in self._outboxes:
            outbox += islice(encoded, count)

    def _take(self) -> Iterator[list[Request]]:
        # Freeing requests as they are answered lets the decisions reuse memory that is in the processor's cache.
        while some := self.requests[:REQUESTS_AT_ONCE]:
            del self.requests[:REQUESTS_AT_ONCE]
            yield some


def by_experiment(requests: list[Request]) -> Mapping[str, list[Request]]:
    names = [request.experiment for request in requests]
    if not names or names.count(names[0]) == len(names):
        return dict.fromkeys(names[:1], requests)
    grouped = defaultdict(list)
    for name, request in zip(names, requests, strict=True):
        grouped[name].append(request)
    return grouped

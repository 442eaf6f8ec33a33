"""Turns the values of visitors' features into the codes that the counts keep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from optimizer.events.messages import Context, Event
from optimizer.experiments.experiment import Experiment
from optimizer.limits import MAX_FEATURES

Value = str | int | bool | None
# Rows of `CELL["context"]`.
Codes = NDArray[np.uint32]
# From a `value_code` to its feature and value.
ValueNames = dict[int, tuple[str, str]]


def value_text(value: Value) -> str:
    """So that 7 and "7" are one value, as are true and "true". A missing value is the empty text."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@lru_cache(2**14, typed=True)
def value_code(feature: str, value: Value) -> int:
    text = value_text(value)
    return (xxh32_intdigest(f"{feature}\0{text}".encode()) or 1) if text else 0


def context_codes(experiment: Experiment, contexts: Sequence[Context | None]) -> tuple[Codes, ValueNames]:
    """A row for each context, and the names of the values in them."""
    coder = ContextCoder()
    return coder.codes(experiment.features, [context or {} for context in contexts]), coder.names


class ContextCoder:
    """`names` gathers the names of all the values that it has met."""

    def __init__(self) -> None:
        self.names = ValueNames()
        self._features: dict[str, _FeatureCodes] = {}

    def codes(self, features: Sequence[str | None], contexts: Sequence[Context]) -> Codes:
        codes = np.zeros((len(contexts), MAX_FEATURES), np.uint32)
        for place, feature in enumerate(features):
            if feature:
                known = self._features.setdefault(feature, _FeatureCodes(feature, self.names))
                values = map(dict.get, contexts, repeat(feature))
                codes[:, place] = np.fromiter(map(known.__getitem__, values), np.uint32, len(contexts))
        return codes

    def of_events(self, events: Sequence[Event], experiments: Mapping[str, Experiment], drop: bool) -> Codes:
        """A row for each admitted event. With `drop`, the events are left with no context."""
        alike = defaultdict(list)
        for place, event in enumerate(events):
            if getattr(event, "context", None):
                alike[experiments[event.experiment or ""].features].append(place)
        codes = np.zeros((len(events), MAX_FEATURES), np.uint32)
        for features, places in alike.items():
            described: list[Any] = [events[place] for place in places]
            codes[places] = self.codes(features, [event.context for event in described])
            for event in described if drop else ():
                event.context = None
        return codes


class _FeatureCodes(dict[Value, int]):
    def __init__(self, feature: str, names: ValueNames) -> None:
        self._feature, self._names = feature, names

    def __missing__(self, value: Value) -> int:
        code = value_code(self._feature, value)
        if code and code not in self._names:
            self._names[code] = self._feature, value_text(value)
        # As keys, True is 1 and False is 0, so these four cannot be kept here.
        if value not in (0, 1):
            self[value] = code
        return code

"""One replay of a file, or of generated visitors, into an experiment."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from optimizer.arrays import Bools
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from producer import generated
from producer.crowd import PATIENCE_S, Crowd
from producer.files import FileOptions, LogFile, Matrix, TotalsFile, read_file
from producer.recorded import send_recorded
from producer.target import default_in_flight, refuse_mismatch, refuse_mixed_tests


@dataclass(frozen=True)
class Replay:
    """Visitors who await a decision (`outcomes`), or events that have already happened (`recorded`)."""

    arms: tuple[str, ...]
    # None if it never ends.
    rows: int | None
    notes: list[str]
    outcomes: Callable[[], Iterable[Bools]] = tuple
    column_totals: tuple[int, ...] = ()
    recorded: LogFile | TotalsFile | None = None

    @classmethod
    def open(
        cls,
        path: Path | None,
        options: FileOptions,
        generated_rows: int | None = None,
        seed: int | None = None,
    ) -> Self:
        if path is None:
            # A stream of its own, or the visitors would mirror the optimizer's draws.
            return cls._generate(generated_rows, np.random.default_rng(seed).spawn(1)[0])
        file = read_file(path, options)
        refuse_mixed_tests(file)
        notes = [file.description, *file.notices]
        if isinstance(file, Matrix):
            return cls(file.arms, file.rows, notes, file.chunks, file.column_totals)
        return cls(file.arms, file.rows, notes, recorded=file)

    @classmethod
    def _generate(cls, count: int | None, rng: np.random.Generator) -> Self:
        note = "No file was given, so the visitors are generated, for ten ads with fixed click rates."
        if count is None:
            return cls(generated.ARMS, None, [note], lambda: generated.endless_visitors(rng))
        outcomes = generated.visitors(count, rng)
        return cls(generated.ARMS, count, [note], lambda: [outcomes], tuple(outcomes.sum(0).tolist()))

    def send(
        self,
        services: Services,
        experiment: Experiment,
        in_flight: int | None = None,
        rate: float | None = None,
        patience: float = PATIENCE_S,
    ) -> Iterator[int]:
        """Yields the rows done so far, whenever it has sent something."""
        refuse_mismatch(experiment, self.arms, not self.recorded, bool(self.recorded and self.recorded.has_value))
        if self.recorded:
            return send_recorded(services, experiment.name, self.recorded, rate)
        crowd = Crowd(services, experiment.name, self.arms, in_flight or default_in_flight(experiment), rate)
        return crowd.visit(self.outcomes(), patience)

    replay = send


Traffic = Replay

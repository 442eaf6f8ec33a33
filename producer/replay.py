"""One replay of a file, or of generated visitors, into an experiment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from producer import generated
from producer.crowd import PATIENCE_S, Crowd
from producer.files import FileOptions, LogFile, Matrix, TotalsFile, read_file
from producer.files.matrix import Visitors
from producer.pace import Sending
from producer.recorded.plan import Overlap
from producer.recorded.send import send_recorded
from producer.target import as_spelled_in, default_in_flight, refuse_mismatch, refuse_mixed_tests


@dataclass(frozen=True)
class Replay:
    """Either `visitors` who await a decision, or `recorded` events that have already happened."""

    arms: tuple[str, ...]
    features: tuple[str, ...]
    # None if it never ends.
    rows: int | None
    description: str
    rng: np.random.Generator
    file_name: str | None = None
    notices: list[str] = field(default_factory=list)
    # The features that the user asked for, which the experiment must declare.
    required_features: tuple[str, ...] = ()
    visitors: Callable[[], Iterable[Visitors]] = tuple
    column_totals: tuple[int, ...] = ()
    recorded: LogFile | TotalsFile | None = None
    # Whether it runs until it is stopped, whatever is done to its experiment meanwhile.
    unattended: bool = False

    @classmethod
    def open(
        cls, path: Path | None, options: FileOptions, generated_rows: int | None = None, seed: int | None = None
    ) -> Self:
        # The optimizer draws from the same seed, so the visitors need a stream of their own.
        rng = np.random.default_rng(seed).spawn(1)[0]
        if path is None:
            return cls._generate(generated_rows, rng)
        file = read_file(path, options)
        refuse_mixed_tests(file)
        required = file.features if options.context else ()
        replay = cls(file.arms, file.features, file.rows, file.description, rng, path.name, file.notices, required)
        if isinstance(file, Matrix):
            return replace(replay, visitors=file.visitors.__iter__, column_totals=file.column_totals)
        return replace(replay, recorded=file)

    @classmethod
    def _generate(cls, count: int | None, rng: np.random.Generator) -> Self:
        note = "No file was given, so the visitors are generated, for ten ads with fixed click rates."
        if count is None:
            note += " On mobile another ad is best than on desktop, and the country changes only the overall rate."
            endless = generated.endless_visitors(rng)
            return cls(generated.ARMS, generated.FEATURES, None, note, rng, visitors=lambda: endless, unattended=True)
        crowd = generated.visitors(count, rng)
        totals = tuple(crowd.outcomes.sum(0).tolist())
        return cls(generated.ARMS, (), count, note, rng, visitors=lambda: [crowd], column_totals=totals)

    def send(
        self,
        services: Services,
        experiment: Experiment,
        in_flight: int | None = None,
        rate: float | None = None,
        patience: float = PATIENCE_S,
        overlap: Overlap | None = None,
    ) -> Sending:
        """No event is sent until the result is iterated."""
        arms = as_spelled_in(experiment, self.arms)
        refuse_mismatch(experiment, arms, self.required_features, self.recorded)
        if self.recorded:
            return send_recorded(services, experiment, replace(self.recorded, arms=arms), rate, overlap)
        # The draw follows a view's id, so the ids come from the seed too.
        name = self.rng.bytes(8).hex()
        crowd = Crowd(services, experiment.name, name, arms, in_flight or default_in_flight(experiment), rate)
        summary = f"Sent {self.rows or 0:,} rows to {experiment.name!r}."
        return Sending(self.rows, crowd.visit(self.visitors(), patience, self.unattended), summary)

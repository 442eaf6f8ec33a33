"""A worker's place in one partition."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from optimizer.events.rejections import Verdict
from optimizer.stream.ports import Partition


@dataclass(slots=True)
class Cursor:
    partition: Partition
    # Each shard's offset as the store holds it, unless someone else has moved it. Empty while there is no state.
    learned: tuple[int, ...]
    # The first request that is not yet answered. None for a source or a rebuild, which answer none.
    answered: int | None = None
    # Records below `settled` were judged once before. A replay must judge them the same way.
    settled: int = 0
    rejected_before: Mapping[int, Verdict] = field(default_factory=dict)
    # Epoch seconds: every record still to be learned reached the log after this.
    watermark: int = 0

    @property
    def position(self) -> int:
        return min(self.learned if self.answered is None else (*self.learned, self.answered))

"""A worker's place in one partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from optimizer.stream.ports import Partition
from optimizer.stream.store import Offsets, OffsetUpdate


@dataclass(slots=True)
class Cursor:
    partition: Partition
    # As the store holds them, unless someone else has moved them.
    offsets: Offsets
    # Records below `settled` were judged once before. A replay must judge them the same way.
    settled: int = 0
    # Offset → the experiment that it was counted against, or "".
    rejected_before: Mapping[int, str] = field(default_factory=dict)
    # Epoch seconds: every record still to be learned reached the log after this.
    clock: int = 0

    @property
    def position(self) -> int:
        learned, answered = self.offsets
        return learned if answered is None else min(learned, answered)

    def move(self, learned: int = 0, answered: int = 0, decisions: Sequence[bytes] = ()) -> OffsetUpdate:
        """Forward to these offsets. With none given, the move only checks that the store agrees."""
        before = self.offsets
        after = Offsets(
            max(before.learned, learned), None if before.answered is None else max(before.answered, answered)
        )
        return OffsetUpdate(self.partition, before, after, self.clock, decisions)

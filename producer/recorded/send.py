"""Plans a file against the ledger, records the plan there, and only then sends its events."""

import secrets
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice

from optimizer.encoding import encode
from optimizer.errors import AdbanditError
from optimizer.experiments.experiment import Experiment
from optimizer.services import Services
from optimizer.stream.topic_writer import TopicWriter
from producer.files import LogFile, TotalsFile
from producer.files.table import counted
from producer.pace import Pace, Sending
from producer.recorded.ledger import Ledger
from producer.recorded.log_plan import plan_log
from producer.recorded.plan import Overlap, Plan, RowEvents, Target
from producer.recorded.totals_plan import plan_totals

ROWS_PER_FLUSH = 40_000


def send_recorded(
    services: Services, experiment: Experiment, file: LogFile | TotalsFile, rate: float | None, overlap: Overlap | None
) -> Sending:
    ledger = Ledger(services, experiment)
    interrupted, plan = ledger.unfinished, None
    while plan is None:
        plan = _recorded_plan(ledger, file, experiment, overlap, services.now_ms())
    # Whatever totals an interrupted run left are in the ledger. Its log rows can be sent only if this file has them.
    unfinished = ledger.unfinished
    completed = [one for one in unfinished if one.views <= plan.rows_by_source.get(one.source, 0)]
    rows = sum(plan.rows_by_source.values()) + sum(1 for _ in ledger.entries(unfinished))
    events = chain(plan.events, ([encode(entry.totals)] for entry in ledger.entries(unfinished)))

    def progress() -> Iterator[int]:
        yield from _send(services, events, rows, Pace(rate))
        ledger.finish(completed)

    remarks = [plan.changes]
    if any(one in completed for one in interrupted):
        remarks.append("Sent again what an interrupted run may have left out.")
    if any(one in unfinished and one not in completed for one in interrupted):
        remarks.append("Another log's run was interrupted, or is still going. Sending that log again completes it.")
    if not ledger.partitions:
        remarks.append(
            f"Kafka has no topic {services.topics.checkpoints} to note them in: "
            "this file counts once, but rows that another file repeats will count twice."
        )
    return Sending(rows, progress(), _summary(plan.new_rows, file.rows, experiment.name, remarks))


def _recorded_plan(
    ledger: Ledger, file: LogFile | TotalsFile, experiment: Experiment, overlap: Overlap | None, now_ms: int
) -> Plan | None:
    """None if another run recorded its plan first, which may make this one wrong."""
    begun = next((one for one in ledger.imports if one.digest == file.digest), None)
    if begun and isinstance(file, LogFile):
        target = Target(experiment, begun.source, overlap, now_ms)
        return plan_log(file, target, ledger, resumed=True) if begun in ledger.unfinished else Plan()
    # An old file that is sent again must not undo a newer one's restatements, unless that is asked for.
    if begun and overlap != "replace":
        is_latest = ledger.imports[-1].digest == file.digest
        return Plan(
            changes="" if is_latest else "To put back figures that a later file replaced, pass --overlap replace."
        )
    # Workers count each source and seq once. That also covers a file that was sent before there was a ledger.
    is_taken = any(one.source == file.source for one in ledger.imports)
    target = Target(experiment, secrets.token_hex(8) if is_taken else file.source, overlap, now_ms)
    if isinstance(file, LogFile):
        plan = plan_log(file, target, ledger, resumed=False)
    else:
        plan = plan_totals(file, target, ledger.entries(ledger.imports))
    views = plan.rows_by_source.get(target.source, 0)
    return plan if ledger.begin(file.digest, target.source, views, plan.views, plan.entries) else None


def _send(services: Services, rows: Iterator[RowEvents], count: int, pace: Pace) -> Iterator[int]:
    """Yields the rows acknowledged so far."""
    sent = 0
    with closing(services.log.writer()) as writer:
        topic = TopicWriter(services.log, writer, services.topics.events[0])
        while sent < count and (some := list(islice(rows, pace.allow(ROWS_PER_FLUSH)))):
            try:
                # Two partitions take half each, in whole rows, so that no click gets ahead of its impression.
                for half in (some[: len(some) // 2], some[len(some) // 2 :]):
                    topic.send(list(chain.from_iterable(half)))
                writer.flush()
            except AdbanditError as error:
                raise AdbanditError(
                    f"{str(error).rstrip('.')}. {sent:,} of {count:,} rows were delivered. "
                    "Run the same command again: no row counts twice."
                ) from None
            sent += len(some)
            yield sent


def _summary(new: int, rows: int, experiment: str, remarks: list[str]) -> str:
    old = rows - new
    sent = f"Sent {counted(new, 'new row' if old else 'row')} to {experiment!r}."
    repeated = f"{counted(old, 'row')} had been sent before, and did not count again." if old else ""
    return " ".join(filter(None, [sent, repeated, *remarks]))

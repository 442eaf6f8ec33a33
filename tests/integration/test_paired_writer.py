"""Large flushes through kafka-python, which a second process shares."""

import multiprocessing
from contextlib import closing

import pytest

from optimizer.adapters.kafka.log import KafkaLog
from optimizer.adapters.kafka.paired_writer import LARGE_FLUSH
from optimizer.errors import Unavailable
from optimizer.stream.access import KafkaAccess
from optimizer.stream.scan import scan_retained
from tests.support.cluster import eventually

VALUES = [b"%d" % number for number in range(LARGE_FLUSH)]


@pytest.fixture
def paired(kafka, namespace):
    """The log, a writer whose helper is ready, and two empty partitions."""
    with closing(KafkaLog(KafkaAccess(kafka.address))) as log, closing(log.writer(offload=0.5)) as writer:
        log.create(namespace, 3, {})
        scratch, *partitions = log.partitions(namespace)
        write(writer, [scratch])
        eventually(lambda: writer._helper.is_ready)
        yield log, writer, partitions
    assert not multiprocessing.active_children()


def write(writer, partitions):
    for partition in partitions:
        writer.send(partition, VALUES)
    writer.flush()


def values_in(log, partition):
    return [value for records in scan_retained(log, [partition]) for value in records.values]


def test_each_send_arrives_whole_and_in_order(paired):
    log, writer, partitions = paired
    write(writer, partitions)
    assert [values_in(log, partition) for partition in partitions] == [VALUES, VALUES]


@pytest.mark.parametrize("failing", [0, 1], ids=["own", "helper's"])
def test_a_failure_in_either_process_fails_that_flush_alone(paired, failing):
    log, writer, (first, second) = paired
    with pytest.raises(Unavailable):
        write(writer, [first._replace(number=7) if place == failing else first for place in (0, 1)])
    write(writer, [second])
    assert values_in(log, second) == VALUES


def test_a_dead_helper_is_an_error_and_is_replaced(paired):
    log, writer, (first, second) = paired
    (helper,) = multiprocessing.active_children()
    helper.kill()
    with pytest.raises(Unavailable, match="second sending process"):
        write(writer, [first])
    write(writer, [second])
    assert values_in(log, second) == VALUES
    assert len(multiprocessing.active_children()) == 1

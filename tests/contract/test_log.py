"""One suite for the in-process log and for real Kafka through either client."""

import time
from contextlib import closing, nullcontext, suppress
from functools import partial

import pytest

from optimizer.adapters.kafka.connection import open_client
from optimizer.adapters.kafka.log import KafkaLog
from optimizer.adapters.memory_log import MemoryLog
from optimizer.errors import AdbanditError, OutOfStep, Unavailable
from optimizer.stream.access import KafkaAccess
from optimizer.stream.scan import scan, scan_retained
from tests.support.cluster import eventually


@pytest.fixture(params=["memory", "kafka-python", "confluent"])
def log(request):
    if request.param == "memory":
        opened = MemoryLog(time.time)
    else:
        opened = KafkaLog(KafkaAccess(request.getfixturevalue("kafka").address, request.param))
    with closing(opened):
        yield opened


@pytest.fixture
def partitions(log, namespace):
    """Two: the first holds b"0" to b"9", and the second nothing."""
    log.create(namespace, 2, {"retention.ms": "123456789"})
    created = log.partitions(namespace)
    write(log, created[0], [b"%d" % number for number in range(10)])
    return created


def write(log, partition, values):
    with closing(log.writer()) as writer:
        writer.send(partition, values)
        writer.flush()


def values_of(polled):
    return [value for records in polled for value in records.values]


def test_a_topic_has_its_partitions_settings_and_ends(log, namespace, partitions):
    assert [partition.number for partition in partitions] == [0, 1]
    assert log.partitions(f"{namespace}-missing") == []
    assert log.config(namespace)["retention.ms"] == "123456789"
    log.create(namespace, 5, {})
    assert list(log.starts(partitions).values()) == [0, 0]
    assert list(log.ends(log.partitions(namespace)).values()) == [10, 0]


def test_a_recreated_topic_has_another_id(log, namespace, partitions):
    log.delete([namespace], namespace)
    eventually(lambda: not log.partitions(namespace))
    log.create(namespace, 2, {})
    assert log.partitions(namespace)[0].topic_id != partitions[0].topic_id


def test_records_come_in_order_with_offsets_and_times(log, partitions):
    polled = list(scan_retained(log, partitions))
    assert values_of(polled) == [b"%d" % number for number in range(10)]
    assert [offset for records in polled for offset in records.offsets] == list(range(10))
    assert polled[0].times[0] == pytest.approx(time.time() * 1000, abs=60_000)


def test_a_reader_seeks_backwards_and_keeps_to_the_limit(log, partitions):
    first = partitions[0]
    with closing(log.reader()) as reader:
        assert values_of(scan(reader, {first: 6}, {first: 8})) == [b"6", b"7"]
        reader.seek({first: 2})
        assert values_of(eventually(lambda: reader.poll(1, 0.1))) == [b"2"]
        assert reader.positions() == {first: 3}


def test_a_position_outside_the_log_is_never_reset_in_silence(log, partitions):
    with closing(log.reader()) as reader:
        reader.seek({partitions[0]: 99})
        with pytest.raises(OutOfStep):
            eventually(lambda: reader.poll(10, 0.1))


def test_a_group_reader_reads_only_from_where_it_is_put(log, namespace, partitions):
    def assigned():
        with suppress(OutOfStep):
            assert reader.poll(10, 0.1) == []
        return reader.assignment()

    def polled():
        try:
            return reader.poll(100, 0.1)
        except OutOfStep:
            reader.assignment()
            reader.seek({partitions[0]: 9, partitions[1]: 0})

    with closing(log.group_reader(namespace, [namespace])) as reader:
        assert set(eventually(assigned)) == {(namespace, 0), (namespace, 1)}
        reader.seek({partitions[0]: 9, partitions[1]: 0})
        assert values_of(eventually(polled)) == [b"9"]
        assert log.group_offsets(namespace, partitions) == {}
        reader.commit({partitions[0]: 4}, wait=True)
    assert log.group_offsets(namespace, partitions) == {partitions[0]: 4}
    assert log.group_offsets(namespace, [partitions[0]._replace(topic_id="another")]) == {}


def test_a_record_that_is_not_delivered_is_an_error(log, partitions):
    with closing(log.writer()) as writer:
        writer.send(partitions[1], [b"first"])
        writer.flush()
        with pytest.raises(Unavailable):
            writer.send(partitions[1]._replace(number=7), [b"lost"]) or writer.flush()
        writer.send(partitions[1], [b"second"])
        writer.flush()
    assert values_of(scan_retained(log, partitions[1:])) == [b"first", b"second"]


def test_a_send_does_not_wait_for_a_topic_that_has_gone(log, namespace, partitions):
    with closing(log.writer()) as writer:
        writer.send(partitions[0], [b"first"])
        writer.flush()
        log.delete([namespace], namespace)
        eventually(lambda: not log.partitions(namespace))
        # A send that asked Kafka could only end in an error. The in-process log knows at once.
        with pytest.raises(Unavailable) if isinstance(log, MemoryLog) else nullcontext():
            writer.send(partitions[0], [b"lost"])


def test_keys_tombstones_and_records_of_every_length(log, partitions):
    values = [b"", b"x", None, *(bytes([length % 256]) * length for length in (50, 63, 64, 8191, 8192, 200_000))]
    with closing(log.writer()) as writer, closing(log.reader(with_keys=True)) as reader:
        writer.send(partitions[1], values, b"key")
        writer.send(partitions[1], [b"no key"])
        writer.flush()
        reader.seek({partitions[1]: 0})
        polled = []
        eventually(lambda: polled.extend(reader.poll(4, 0.1)) or len(values_of(polled)) > len(values))
    assert values_of(polled) == [*values, b"no key"]
    assert [key for records in polled for key in records.keys] == [b"key"] * len(values) + [None]


@pytest.mark.parametrize("limit", [128 * 1024, 10_000])
def test_a_topic_that_takes_only_small_batches_gets_each_record_once(log, namespace, limit):
    log.create(namespace, 1, {"max.message.bytes": str(limit)})
    partitions = log.partitions(namespace)
    values = [b"%200d" % number for number in range(4000)]
    with closing(log.writer()) as writer:
        for half in (values[:2000], values[2000:]):
            writer.send(partitions[0], half)
            writer.flush()
        assert sorted(values_of(scan_retained(log, partitions))) == values
        if not isinstance(log, MemoryLog):
            with pytest.raises(AdbanditError, match=r"(?i)size_?too_?large"):
                writer.send(partitions[0], [bytes(limit)]) or writer.flush()


def test_a_broker_that_gives_no_topic_ids(kafka, namespace, monkeypatch):
    """Kafka answers a client that speaks the protocol of 2.7 as 2.7 did."""
    monkeypatch.setattr("optimizer.adapters.kafka.log.open_client", partial(open_client, api_version=(2, 7)))
    with closing(KafkaLog(KafkaAccess(kafka.address))) as log:
        log.create(namespace, 1, {})
        (partition,) = log.partitions(namespace)
        assert partition.topic_id == "None"
        write(log, partition, [b"record"])
        assert values_of(scan_retained(log, [partition])) == [b"record"]

"""What we assume of kafka-python's private parts, checked against librdkafka's reading and writing of records."""

import random
import socket
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from optimizer.adapters.kafka.log import KafkaLog
from optimizer.adapters.kafka.python_internals import READ_BYTES, fetch_whole_batches, insist_on_rejoining
from optimizer.adapters.kafka.record_format import unpack
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition
from optimizer.stream.scan import scan, scan_retained
from tests.support.cluster import eventually


@pytest.fixture
def log(kafka):
    with closing(KafkaLog(KafkaAccess(kafka.address))) as opened:
        yield opened


def rows_of(polled):
    return [row for r in polled for row in zip(r.offsets, r.times, r.values, strict=True)]


def as_librdkafka_reads(cluster, topic):
    return [(record.offset(), record.timestamp()[1], record.value()) for record in cluster.records(topic)]


@pytest.mark.parametrize("time_type", ["CreateTime", "LogAppendTime"])
def test_whole_batches_hold_what_other_producers_wrote(log, cluster, namespace, time_type):
    log.create(namespace, 1, {"message.timestamp.type": time_type, "retention.ms": "-1"})
    rng = random.Random(0)
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        producer = cluster.producer(**{"compression.type": codec})
        for _ in range(300):
            value = rng.choice([None, b"", b"v" * rng.randrange(300), b"v" * rng.randrange(20_000)])
            headers = rng.choice([[], [("trace", b"t" * 200), ("none", None)]])
            time = rng.choice([1, 1_700_000_000_000]) + rng.randrange(10**6)
            producer.produce(namespace, value, rng.choice([None, b"k" * 70]), 0, timestamp=time, headers=headers)
        assert producer.flush(30) == 0
    (partition,), expected = log.partitions(namespace), as_librdkafka_reads(cluster, namespace)
    assert len(expected) == 1500
    assert rows_of(scan_retained(log, [partition])) == expected
    with closing(log.reader()) as reader:
        assert rows_of(scan(reader, {partition: 777}, {partition: 1400})) == expected[777:1400]
        reader.seek({partition: 10})
        assert rows_of(eventually(lambda: reader.poll(7, 0.1))) == expected[10:17]
        assert reader.positions() == {partition: 17}


def test_a_fetch_is_read_in_large_pieces(log, cluster, namespace, monkeypatch):
    log.create(namespace, 1, {})
    cluster.send([b"v" * 50_000] * 10, partition=0, topic=namespace)
    asked, recv = [], socket.socket.recv
    monkeypatch.setattr(socket.socket, "recv", lambda sock, size: asked.append(size) or recv(sock, size))
    assert len(rows_of(scan_retained(log, log.partitions(namespace)))) == 10
    assert READ_BYTES in asked


def test_another_client_reads_the_batches_that_we_write(log, cluster, namespace):
    log.create(namespace, 1, {})
    values = [b"%d" % number * (number % 40) for number in range(30_000)]
    with closing(log.writer()) as writer:
        writer.send(log.partitions(namespace)[0], values)
        writer.flush()
    assert [(offset, value) for offset, _, value in as_librdkafka_reads(cluster, namespace)] == list(enumerate(values))


def test_records_from_before_kafka_0_11_are_read(kafka):
    old = MemoryRecordsBuilder(magic=1, compression_type=0, batch_size=1000, offset=5)
    old.append(1234, b"key", b"value")
    old.close()
    with closing(KafkaConsumer(bootstrap_servers=kafka.address)) as consumer:
        fetch_whole_batches(consumer)
        partition = Partition("old", "", 0)
        name = TopicPartition("old", 0)
        batches = consumer._fetcher.PartitionRecords(5, name, MemoryRecords(bytes(old.buffer()))).take()
    records = unpack(partition, [batch.value for batch in batches], with_keys=True)
    assert (rows_of([records]), records.keys) == ([(5, 1234, b"value")], [b"key"])


def test_a_rejoin_can_be_insisted_on(kafka, namespace):
    with closing(KafkaConsumer(bootstrap_servers=kafka.address, group_id=namespace)) as consumer:
        consumer._coordinator.rejoin_needed = False
        insist_on_rejoining(consumer)
        assert consumer._coordinator.rejoin_needed

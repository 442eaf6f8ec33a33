"""kafka-python alone: it reads every record and answers each request with a fixed ad. It learns and stores nothing."""

import gc
import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

broker, events, decisions = sys.argv[1:]
ANSWER = b'{"experiment":"e0","id":"0123456789abcdef","arm":"ad 0","probability":0.1,"decided_at":1767225600000}'

gc.set_threshold(100_000)
consumer = KafkaConsumer(bootstrap_servers=broker, auto_offset_reset="earliest", metrics_enabled=False)
producer = KafkaProducer(bootstrap_servers=broker, linger_ms=1000, batch_size=256 * 1024, metrics_enabled=False)
consumer.assign([TopicPartition(events, number) for number in range(4)])
while True:
    for partition, records in consumer.poll(100, 50_000).items():
        for record in records:
            if record.value.startswith(b'{"type":"request"'):
                producer.send(decisions, ANSWER, partition=partition.partition)
    producer.flush()

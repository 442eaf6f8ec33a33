"""kafka-python alone: it answers each request at once with a fixed ad. It learns and stores nothing."""

import json
import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

broker, events, decisions = sys.argv[1:]

consumer = KafkaConsumer(bootstrap_servers=broker, auto_offset_reset="earliest", metrics_enabled=False)
producer = KafkaProducer(bootstrap_servers=broker, linger_ms=0, metrics_enabled=False)
consumer.assign([TopicPartition(events, number) for number in range(4)])
for record in consumer:
    if (message := json.loads(record.value)).pop("type") == "request":
        producer.send(decisions, json.dumps(message | {"arm": "Ad 0"}).encode(), partition=record.partition)

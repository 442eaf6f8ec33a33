"""A plain csv and kafka-python loop with default settings."""

import csv
import json
import sys
from datetime import datetime
from pathlib import Path

from kafka import KafkaProducer

broker, topic, path = sys.argv[1:]
producer = KafkaProducer(bootstrap_servers=broker)
with Path(path).open(newline="") as file:
    for row in csv.DictReader(file):
        view = {"experiment": "e0", "id": row["id"], "ts": int(datetime.fromisoformat(row["time"]).timestamp() * 1000)}
        producer.send(topic, json.dumps({"type": "impression", "arm": row["ad"], **view}).encode())
        if row["click"] == "1":
            producer.send(topic, json.dumps({"type": "click", **view}).encode())
producer.flush()

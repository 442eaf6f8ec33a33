"""uvicorn alone: cached shares and no checks. Like adbandit, it writes each decision to Kafka."""

import sys
import time
from itertools import count

import msgspec
import uvicorn
from confluent_kafka import Producer
from learners import CachedThompson

broker, topic, port = sys.argv[1:]
model, ids = CachedThompson(), count()
producer = Producer({"bootstrap.servers": broker, "linger.ms": 20})


async def app(scope, receive, send):
    request = msgspec.json.decode((await receive()).get("body") or b"{}")
    number, (arm, probability) = next(ids), model.choose(None)
    decided = {"arm": arm, "probability": probability, "decided_at": int(time.time() * 1000)}
    body = msgspec.json.encode({"experiment": request.get("experiment"), "id": str(number), **decided})
    producer.produce(topic, body)
    if number % 1000 == 0:
        producer.poll(0)
    headers = (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


quiet = {"access_log": False, "log_level": "warning", "proxy_headers": False, "server_header": False}
uvicorn.run(app, port=int(port), lifespan="off", **quiet)

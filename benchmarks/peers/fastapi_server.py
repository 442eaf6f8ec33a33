"""FastAPI with Vowpal Wabbit. Like adbandit, it writes each decision to Kafka."""

import sys
import time
import uuid

import uvicorn
from confluent_kafka import Producer
from fastapi import FastAPI
from learners import VowpalWabbit
from pydantic import BaseModel

broker, topic, port = sys.argv[1:]
app, model = FastAPI(), VowpalWabbit()
producer = Producer({"bootstrap.servers": broker, "linger.ms": 20, "delivery.report.only.error": True})


class Request(BaseModel):
    experiment: str
    id: str | None = None
    context: dict[str, str | int | bool] = {}


class Decision(BaseModel):
    experiment: str
    id: str
    arm: str
    probability: float
    decided_at: int


@app.post("/v1/decide")
async def decide(request: Request) -> Decision:
    (arm, probability), now = model.choose(request.context), int(time.time() * 1000)
    view = request.id or uuid.uuid4().hex
    decision = Decision(experiment=request.experiment, id=view, arm=arm, probability=probability, decided_at=now)
    producer.produce(topic, decision.model_dump_json())
    return decision


uvicorn.run(app, port=int(port), access_log=False, log_level="warning")

"""FastAPI with River's Thompson sampling. Like adbandit, it writes each decision to Kafka; it logs no probability."""

import sys
import time
import uuid

import uvicorn
from confluent_kafka import Producer
from fastapi import FastAPI
from pydantic import BaseModel
from river import bandit

broker, topic, port, arm_count = sys.argv[1:]
ARMS = [f"ad {number}" for number in range(int(arm_count))]
app = FastAPI()
policy = bandit.ThompsonSampling()
producer = Producer({"bootstrap.servers": broker, "linger.ms": 20})


class Request(BaseModel):
    experiment: str
    id: str | None = None
    eligible: list[str] | None = None


class Decision(BaseModel):
    experiment: str
    id: str
    arm: str
    decided_at: int


@app.post("/v1/decide")
async def decide(request: Request) -> Decision:
    arm, now = policy.pull(request.eligible or ARMS), int(time.time() * 1000)
    decision = Decision(experiment=request.experiment, id=request.id or uuid.uuid4().hex, arm=arm, decided_at=now)
    producer.produce(topic, decision.model_dump_json())
    producer.poll(0)
    return decision


uvicorn.run(app, port=int(port), access_log=False, log_level="warning")

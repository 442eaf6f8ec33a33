"""Builds the adapters. No other module imports them."""

import time

from adbandit.runtime.settings import DEFAULT_NAMESPACE, Settings
from optimizer.adapters.kafka.log import KafkaLog
from optimizer.adapters.memory_log import MemoryLog
from optimizer.adapters.redis.store import RedisStore
from optimizer.services import Services
from optimizer.stream.ports import Clock
from optimizer.stream.topics import Topics


def connect(settings: Settings, clock: Clock = time.time) -> Services:
    store = RedisStore.at(settings.redis_url, settings.namespace)
    return Services(KafkaLog(settings.kafka), store, settings.topics, clock)


def embedded(clock: Clock = time.time) -> Services:
    return Services(MemoryLog(clock), RedisStore.in_process(DEFAULT_NAMESPACE), Topics.of(DEFAULT_NAMESPACE), clock)

"""Builds the adapters. No other module imports them."""

import time

from adbandit.runtime.settings import DEFAULT_NAMESPACE, Settings
from optimizer.adapters.kafka.log import KafkaLog
from optimizer.adapters.memory_log import MemoryLog
from optimizer.adapters.redis.connection import Connection
from optimizer.adapters.redis.delivery import RedisDeliveryStore
from optimizer.adapters.redis.store import RedisStore
from optimizer.adapters.schema_registry import SchemaRegistry
from optimizer.services import Services
from optimizer.stream.ports import Clock, Log
from optimizer.stream.topics import Topics


def connect(settings: Settings, clock: Clock = time.time) -> Services:
    log, redis = KafkaLog(settings.kafka), Connection(settings.redis_url)
    services = _services(log, redis, settings.namespace, settings.topics, clock)
    if access := settings.registry:
        services.registry = SchemaRegistry(access.url, access.ca_file, access.password)
    return services


def embedded(clock: Clock = time.time) -> Services:
    return _services(MemoryLog(clock), Connection.embedded(), DEFAULT_NAMESPACE, Topics.of(DEFAULT_NAMESPACE), clock)


def _services(log: Log, redis: Connection, namespace: str, topics: Topics, clock: Clock) -> Services:
    return Services(log, RedisStore.on(redis, namespace), topics, clock, RedisDeliveryStore(redis, namespace))

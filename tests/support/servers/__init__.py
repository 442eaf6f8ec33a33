"""Real servers on loopback: containers where a Docker engine runs, otherwise local programs.

with Kafka() as kafka, Redis() as redis:
    print(kafka.address, redis.url)
"""

from tests.support.servers.kafka import Kafka, KafkaCluster
from tests.support.servers.programs import Unavailable
from tests.support.servers.prometheus import Prometheus
from tests.support.servers.redis import Redis
from tests.support.servers.replicated import RedisCluster, RedisPair, Sentinel
from tests.support.servers.secured import SecuredKafka, SecuredRedis
from tests.support.servers.server import free_port

__all__ = [
    "Kafka",
    "KafkaCluster",
    "Prometheus",
    "Redis",
    "RedisCluster",
    "RedisPair",
    "SecuredKafka",
    "SecuredRedis",
    "Sentinel",
    "Unavailable",
    "free_port",
]

"""Asks every primary about its version, memory and persistence."""

from typing import Any

from redis.exceptions import ResponseError

from optimizer.adapters.redis.connection import Connection, greeting, is_cluster
from optimizer.stream.health import StoreHealth


def server_health(connection: Connection, remembered_ids: int = 0) -> StoreHealth:
    if connection.is_embedded:
        return StoreHealth("embedded", eviction="noeviction", append_only=False, remembered_ids=remembered_ids)
    with connection.client() as client:
        clustered = is_cluster(client)
        clients = map(client.get_redis_connection, client.get_primaries()) if clustered else [client]
        nodes = list(map(_node_health, clients))
    persisted = [node.append_only for node in nodes]
    limited = [node for node in nodes if node.limit_bytes] or nodes
    return StoreHealth(
        version=min((node.version for node in nodes), key=lambda version: int(version.partition(".")[0])),
        used_bytes=sum(node.used_bytes for node in nodes),
        limit_bytes=sum(node.limit_bytes for node in nodes),
        eviction=max((node.eviction for node in limited), key=lambda policy: policy.startswith("allkeys")),
        append_only=None if None in persisted else all(persisted),
        remembered_ids=remembered_ids,
        # In a cluster it would only mean that a failover is under way.
        is_replica=not clustered and nodes[0].is_replica,
        primaries=len(nodes),
        fullest=max(node.fullest for node in nodes),
    )


def _node_health(client: Any) -> StoreHealth:
    about = greeting(client)
    known = StoreHealth(about["version"], is_replica=about["role"] != "master")
    try:
        info = client.info()
    except ResponseError:
        # An ACL may deny INFO, and a managed service may remove it.
        return known
    used, limit = info["used_memory"], info.get("maxmemory", 0)
    return known._replace(
        used_bytes=used,
        limit_bytes=limit,
        eviction=info.get("maxmemory_policy", "unknown"),
        append_only=bool(info.get("aof_enabled")),
        fullest=used / limit if limit else 0.0,
    )

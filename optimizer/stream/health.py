"""What the store's servers say about themselves, and which settings are unsafe."""

from typing import NamedTuple

from optimizer.errors import AdbanditError


class StoreHealth(NamedTuple):
    """Of a cluster, the sum or the worst of its primaries. Without the right to INFO, only version and role."""

    version: str
    used_bytes: int = 0
    # 0 for no limit.
    limit_bytes: int = 0
    eviction: str = "unknown"
    append_only: bool | None = None
    remembered_ids: int = 0
    is_replica: bool = False
    primaries: int = 1
    # The share of its limit that the fullest primary uses.
    fullest: float = 0.0


def refuse_eviction(health: StoreHealth) -> None:
    """The `volatile-*` policies are safe: they evict only keys that expire, and no key of the counts does."""
    if health.eviction.startswith("allkeys") and health.limit_bytes:
        raise AdbanditError(
            f"Redis evicts keys when it is full (maxmemory-policy {health.eviction}), which would break the "
            "counts. Set maxmemory-policy to noeviction."
        )

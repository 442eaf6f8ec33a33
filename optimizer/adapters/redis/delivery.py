"""The DeliveryStore on Redis. An experiment's keys share one hash tag, so that one script serves a whole batch."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import chain

from optimizer.adapters.redis.connection import Connection
from optimizer.counts.pending import LAPSE_MS
from optimizer.stream.delivery import VIEW, Claim, Spending, Unseen

# After this long without a decision, the counted impressions say all that there is to know of a budget.
BUDGET_KEPT_MS = 7 * 86_400_000

_CLAIM, _SPEND = (files(__package__).joinpath(f"{name}.lua").read_text("utf-8") for name in ("claim", "spend"))


class RedisDeliveryStore:
    def __init__(self, connection: Connection, namespace: str) -> None:
        self._connection, self._namespace = connection, namespace

    def claim(self, token: str, claims: Sequence[Claim], now_ms: int, keep_ms: int) -> dict[int, Unseen]:
        # One argument for all users, because the client takes longer over an argument than Redis does over a user.
        packed = b"".join([b"%016x %d %d %b" % (user, limit, len(views), views) for user, views, limit in claims])
        found = self._connection.run(_CLAIM, self._key(token, "users"), (packed, VIEW.size, now_ms - keep_ms, keep_ms))
        return {int(user, 16): Unseen(views, bool(refutes)) for user, views, refutes in found}

    def spend(self, token: str, spending: Mapping[int, Spending], now_ms: int, write_off: bool) -> list[int]:
        figures = chain.from_iterable((code, *ad) for code, ad in spending.items())
        arguments = (now_ms, LAPSE_MS, int(write_off), BUDGET_KEPT_MS, *figures)
        totals: list[int] = self._connection.run(_SPEND, self._key(token, "budgets"), arguments)
        return totals

    def _key(self, token: str, kind: str) -> str:
        return f"{self._namespace}:delivery:{{{token}}}:{kind}"

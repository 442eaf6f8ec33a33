"""Who clicks: visitors who come once, or users who return, and perhaps a bot. Policies see only their lots."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.events.visitors import LOTS

# Gamma shapes: users differ a lot in how much they click, and somewhat in which ads they like.
APPETITE, TASTE = 0.7, 2.0


class Clicks(NamedTuple):
    """The response to one batch."""

    counts: Ints  # (runs, arms)
    lots: Ints | None = None  # for each click, in the order of `counts`. None where no user returns
    views_by_lot: Floats | None = None  # (lots, runs, 1): each lot's part of the impressions


class Users(NamedTuple):
    """Each user sees up to `views` ads, all in one batch. A bot has `bot` of all views, and clicks the worst ad."""

    views: int = 1
    bot: float = 0.0

    def click(self, shown: Ints, rates: Floats, rng: np.random.Generator) -> Clicks:
        if self == Users():
            return Clicks(rng.binomial(shown, rates))
        (runs, arms), users = shown.shape, max(shown[0].sum() // self.views, 1)
        liking = rng.gamma(APPETITE, 1 / APPETITE, (runs, 1, users)) * rng.gamma(TASTE, 1 / TASTE, (runs, arms, users))
        worst = rates == np.where(rates > 0, rates, 1).min(-1, keepdims=True)
        # The bot is the last user, and always in lot 0.
        chances = np.dstack((rates[..., None] * liking, worst))
        part = np.append(np.full(users, (1 - self.bot) / users), self.bot)
        lots = np.hstack((rng.integers(LOTS, size=(runs, users)), np.zeros((runs, 1), np.int64)))
        clicks = rng.poisson(shown[..., None] * part * chances)
        of_each_click = np.repeat(np.broadcast_to(lots[:, None], clicks.shape), clicks.ravel())
        views_by_lot = (lots == np.arange(LOTS)[:, None, None]) @ part
        return Clicks(clicks.sum(-1), of_each_click, views_by_lot[..., None])

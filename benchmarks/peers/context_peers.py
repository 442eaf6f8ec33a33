"""Vowpal Wabbit, LinUCB and LinTS in adbandit's context worlds. Prints each run's regret as JSON.

    context_peers.py PEER WORLD FIRST_SEED RUNS

The settings are the best of a search on seeds 0 to 11 of these same worlds (15 settings for Vowpal Wabbit).
"""

import json
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
from adbandit.simulate.context_worlds import FEATURES, play, world_of

VISITORS, BATCH = 200_000, 1000
VW_OPTIONS = "--cb_explore_adf -q UA --squarecb --gamma_scale 200 -l 0.004 --quiet"
RIDGE, INTERCEPT_RIDGE = 1000, 10


class VowpalWabbit:
    """Parsing text takes most of its time, so parsed lines are kept and reused. A click costs -1."""

    def __init__(self, world, seed):
        import pylibvw
        import vowpalwabbit

        self.world, self.vw = world, vowpalwabbit.Workspace(VW_OPTIONS)
        self.core, self.example = pylibvw.vw, pylibvw.example
        self.line = cache(lambda text: self.vw.parse(text)[0])
        self.ads = [np.flatnonzero(allowed).tolist() for allowed in world.lists]
        self.menus = [[self.line(f"|A ad{ad}") for ad in ads] for ads in self.ads]
        self.hashes = [
            [self.line(f"shared |U {name}={value}").feature("U", 0) for value in range(len(values))]
            for name, values in FEATURES.items()
        ]
        self.visitors = [self.vw.parse("shared |U nobody")[0] for _ in range(BATCH)]

    def shares(self, kinds, at):
        lists, scores = self.world.list_of[kinds], []
        for visitor, values, number in zip(self.visitors, self.world.values[kinds].tolist(), lists, strict=False):
            self.example.erase_namespace(visitor, ord("U"))
            for hashes, value in zip(self.hashes, values, strict=True):
                self.example.push_hashed_feature(visitor, ord("U"), hashes[value], 1.0)
            self.core.predict_multi(self.vw, [visitor, *self.menus[number]])
            scores += visitor.get_action_scores()
        shares = np.zeros((len(kinds), self.world.lists.shape[1]))
        shares[self.world.lists[lists]] = scores
        return shares

    def learn(self, served):
        # Rounded to within 1%, so that there are few distinct labels to parse.
        chances = np.exp(np.round(np.log(served.chances) * 50) / 50)
        columns = self.world.list_of[served.kinds], served.ads, served.clicked.astype(int), chances
        for visitor, number, ad, click, chance in zip(self.visitors, *map(np.ndarray.tolist, columns), strict=False):
            menu = list(self.menus[number])
            menu[self.ads[number].index(ad)] = self.line(f"0:{-click}:{chance} |A ad{ad}")
            self.core.learn_multi(self.vw, [visitor, *menu])


class Linear:
    """A ridge regression for each ad, on an intercept and one-hot features, refitted after every batch."""

    def __init__(self, world, seed, width, sampled):
        self.world, self.rng, self.width, self.sampled = world, np.random.default_rng(seed), width, sampled
        sizes = [len(values) for values in FEATURES.values()]
        self.hot = np.column_stack((np.zeros(len(world.values), int), world.values + np.cumsum([1, *sizes[:-1]])))
        ads, ridge = world.rates.shape[1], [INTERCEPT_RIDGE] + [RIDGE] * sum(sizes)
        self.gram, self.clicks = np.tile(np.diag(ridge).astype(float), (ads, 1, 1)), np.zeros((ads, len(ridge)))

    def shares(self, kinds, at):
        hot, inverse = self.hot[kinds].T, np.linalg.inv(self.gram)
        mean = np.einsum("aij,aj->ia", inverse, self.clicks)[hot].sum(0)
        deviation = np.sqrt(inverse.transpose(1, 2, 0).copy()[hot[:, None], hot].sum((0, 1)))
        noise = self.rng.standard_normal(mean.shape)
        # LinUCB's trace of noise breaks ties, or the first batch would all go to one ad.
        score = mean + self.width * deviation * (noise if self.sampled else 1 + 1e-4 * noise)
        best = np.where(self.world.lists[self.world.list_of[kinds]], score, -np.inf).argmax(1)
        return np.eye(score.shape[1])[best]

    def learn(self, served):
        hot = self.hot[served.kinds].T
        np.add.at(self.gram, (served.ads, hot[:, None], hot), 1)
        np.add.at(self.clicks, (served.ads[served.clicked], hot[:, served.clicked]), 1)


PEERS = {
    "Vowpal Wabbit": VowpalWabbit,
    "LinUCB": partial(Linear, width=0.1, sampled=False),
    "LinTS": partial(Linear, width=0.05, sampled=True),
}


def regret(peer, name, seed):
    world = world_of(name, seed)
    return sum(best - earned for _, earned, best in play(world, PEERS[peer](world, seed), seed, VISITORS, BATCH))


if __name__ == "__main__":
    peer, name, first, runs = sys.argv[1:]
    print(json.dumps([regret(peer, name, seed) for seed in range(int(first), int(first) + int(runs))]))

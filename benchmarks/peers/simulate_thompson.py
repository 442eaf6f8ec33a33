"""Thompson sampling in batches, with River or MABWiser. Prints the mean regret and the seconds that the runs took."""

import json
import sys
import time

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from river import bandit

library, rounds, batch, runs, rates = sys.argv[1], *map(json.loads, sys.argv[2:])
RATES, ARMS = np.array(rates), list(range(len(rates)))


def with_river(seed):
    policy = bandit.ThompsonSampling(seed=seed)

    def learn(arms, clicks):
        for arm, click in zip(arms.tolist(), clicks.tolist(), strict=True):
            policy.update(arm, click)

    return lambda: [policy.pull(ARMS) for _ in range(batch)], learn


def with_mabwiser(seed):
    policy = MAB(ARMS, LearningPolicy.ThompsonSampling(), seed=seed)
    policy.fit([], [])
    # One row of context for each decision is how MABWiser predicts a whole batch in one call.
    contexts = np.zeros((batch, 1))
    return lambda: policy.predict(contexts), lambda arms, clicks: policy.partial_fit(arms, clicks.astype(int))


def regret(seed):
    rng, lost = np.random.default_rng(seed), 0
    choose, learn = {"river": with_river, "mabwiser": with_mabwiser}[library](seed)
    for _ in range(rounds // batch):
        arms = np.array(choose())
        learn(arms, rng.random(batch) < RATES[arms])
        lost += (RATES.max() - RATES[arms]).sum()
    return lost


started = time.perf_counter()
regrets = [regret(seed) for seed in range(runs)]
seconds = time.perf_counter() - started
print(json.dumps({"regret": np.mean(regrets), "regret_se": np.std(regrets, ddof=1) / runs**0.5, "seconds": seconds}))

"""UCB as a course would write it, and matrices to run it on."""

import math

import numpy as np

# How often UCB shows each ad of the Ads CTR Optimisation file, as published.
ADS_SHOWN = [705, 387, 186, 345, 6323, 150, 292, 1170, 256, 186]


def ucb_choices(outcomes):
    shown, clicks, choices = [0] * len(outcomes[0]), [0] * len(outcomes[0]), []
    for n, visitor in enumerate(outcomes):
        bounds = [
            c / s + math.sqrt(1.5 * math.log(n + 1) / s) if s else math.inf for c, s in zip(clicks, shown, strict=True)
        ]
        choice = bounds.index(max(bounds))
        shown[choice] += 1
        clicks[choice] += visitor[choice]
        choices.append(choice)
    return choices


def write_matrix(path, visitors, ads):
    rng = np.random.default_rng(ads)
    outcomes = (rng.random((visitors, ads)) < rng.random(ads) / 2).astype(int)
    np.savetxt(path, outcomes, "%d", ",", header=",".join(f"Ad {number}" for number in range(ads)), comments="")
    return outcomes.tolist()

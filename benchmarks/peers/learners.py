"""What the Python peers decide with. Each has `choose(context)`, `shown(...)` and `clicked(...)`."""

import random
import time
from collections import Counter

import numpy as np

ARMS = [f"ad {number}" for number in range(10)]
SHARES_AGE_S = 0.4
SAMPLES = 2000


class CachedThompson:
    """Keeps the winners of many draws, as adbandit keeps its shares, so that a decision is one random pick."""

    def __init__(self):
        self._shown, self._clicked, self._made_at = Counter(), Counter(), 0.0

    def choose(self, context):
        if (now := time.monotonic()) - self._made_at > SHARES_AGE_S:
            shown, clicked = (np.array([counts[arm] for arm in ARMS]) for counts in (self._shown, self._clicked))
            winners = np.random.default_rng().beta(clicked + 1, shown - clicked + 1, (SAMPLES, len(ARMS))).argmax(1)
            shares = (np.bincount(winners) / SAMPLES).tolist()
            self._picks, self._made_at = [(ARMS[arm], shares[arm]) for arm in winners.tolist()], now
        return random.choice(self._picks)

    def shown(self, arm, context, probability):
        self._shown[arm] += 1

    def clicked(self, arm, context, probability):
        self._clicked[arm] += 1


class VowpalWabbit:
    """With the settings that did best on the context scenarios. Examples are parsed once and then reused."""

    def __init__(self):
        import pylibvw
        from vowpalwabbit import Workspace

        self._model = Workspace("--cb_explore_adf -q UA --quiet --squarecb --gamma_scale 200 -l 0.004")
        self._predict, self._learn = pylibvw.vw.predict_multi, pylibvw.vw.learn_multi
        self._parsed = {}
        self._ads = [self._line(f"|A ad{number}") for number in range(len(ARMS))]

    def choose(self, context):
        lines = [self._visitor(context), *self._ads]
        self._predict(self._model, lines)
        shares = lines[0].get_action_scores()
        (number,) = random.choices(range(len(ARMS)), shares)
        return ARMS[number], shares[number]

    def shown(self, arm, context, probability, cost=0):
        number, lines = ARMS.index(arm), [self._visitor(context), *self._ads]
        lines[number + 1] = self._line(f"0:{cost}:{probability:.2g} |A ad{number}")
        self._learn(self._model, lines)

    def clicked(self, arm, context, probability):
        """It has already learned the view as a miss. Waiting out the window to learn once would cost it a timer."""
        self.shown(arm, context, probability, cost=-1)

    def _visitor(self, context):
        return self._line("shared |U " + " ".join(f"{name}={value}" for name, value in context.items()))

    def _line(self, text):
        if text not in self._parsed:
            self._parsed[text] = self._model._parse(text)[0]
        return self._parsed[text]


LEARNERS = {"thompson": CachedThompson, "vowpalwabbit": VowpalWabbit}

"""Policies turn evidence into a share of traffic for each arm. They are pure: the draw comes after."""

from optimizer.policies.base import Policy
from optimizer.policies.context.policy import ContextualAuto
from optimizer.policies.epsilon_greedy import EpsilonGreedy
from optimizer.policies.greedy import Greedy
from optimizer.policies.thompson import Thompson
from optimizer.policies.ucb import Ucb, Ucb1
from optimizer.policies.uniform import Uniform

POLICIES: dict[str, type[Policy]] = {
    "random": Uniform,
    "greedy": Greedy,
    "epsilon-greedy": EpsilonGreedy,
    "ucb": Ucb,
    "ucb1": Ucb1,
    "thompson": Thompson,
    "auto": ContextualAuto,
}

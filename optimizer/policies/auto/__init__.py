"""The `auto` policy, for traffic where clicks come late, rates swing, and ads come and wear out.

`beliefs` joins the ingredients: delay, tide, drops, changes and pool. `policy` turns beliefs into shares.
The constants were fitted by simulation, on a random family of scenarios. They have no proof behind them.
"""

from optimizer.policies.auto.beliefs import Beliefs, beliefs_of
from optimizer.policies.auto.policy import Auto
from optimizer.policies.auto.rule import shares_of

__all__ = ["Auto", "Beliefs", "beliefs_of", "shares_of"]

"""The `auto` policy, for traffic where clicks come late, rates swing, and ads come and wear out.

Evidence goes one way: `periods` puts it in about a dozen spans of time, `steps` finds sudden changes, `tracking`
follows each ad through the periods, `beliefs` averages over hypotheses about drift, and `rule` gives the shares.
The constants in `tuning` were set by simulation. They have no proof behind them.
"""

from optimizer.policies.auto.beliefs import Beliefs, beliefs_of
from optimizer.policies.auto.policy import Auto
from optimizer.policies.auto.rule import shares_of

__all__ = ["Auto", "Beliefs", "beliefs_of", "shares_of"]

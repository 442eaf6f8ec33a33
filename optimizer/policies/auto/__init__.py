"""The `auto` policy, for traffic where clicks come late, rates swing, and ads come and wear out.

`beliefs` joins the ingredients: delay, tide, drops, changes and pool. `policy` turns beliefs into shares.
The constants were fitted by simulation, on a random family of scenarios. They have no proof behind them.
"""

"""From a request to a decision: rules, eligible ads, shares, a draw."""

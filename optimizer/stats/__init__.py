"""What a report may claim: the best ad, the winner, lift and intervals."""

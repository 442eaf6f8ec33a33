"""What was learned: the stored rows, and the tables that they add up to."""

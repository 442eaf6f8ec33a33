"""An experiment's report, and its wording."""

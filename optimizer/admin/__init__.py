"""What an operator changes: experiments, pauses, stored state."""

"""The command line: options in, output out, no logic."""

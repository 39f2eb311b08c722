"""Runs: their plan, their counters, their trace, and the exchange that applies faults."""

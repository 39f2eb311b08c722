"""Measures achaos beside its peer and a direct connection: `python -m benchmarks [SUITE...]`.

A suite is a module in `suites/` with `measure(scale) -> Iterator[Row]`. Servers and drivers that
run in a process of their own are in `programs/`.
"""

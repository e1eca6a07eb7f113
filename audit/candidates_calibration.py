"""Written by `python benchmarks/alarms.py calibrate --write`. Do not edit."""

WORLDS = "not yet drawn"
SCORES: tuple[float, ...] = ()

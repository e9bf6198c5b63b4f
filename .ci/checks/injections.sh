python benchmarks/injections/replay.py --check

python benchmarks/day.py --check

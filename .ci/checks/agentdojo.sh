python benchmarks/agentdojo/replay.py --check

"""Two sides take turns in short batches, so that a busy spell slows both. A ratio is the median over those pairs."""

import statistics

HEADER = "| Measure | {}, µs | {}, µs | Ratio | Target |\n|---|---|---|---|---|"


def compare(name, ours, theirs, rounds, target=None):
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    ratio = statistics.median(our / their for our, their in pairs)
    our, their = (statistics.median(side) for side in zip(*pairs, strict=True))
    verdict = "" if target is None else f"≤ {target:.2f}: {'met' if ratio <= target else 'MISSED'}"
    print(f"| {name} | {our:.1f} | {their:.1f} | {ratio:.2f} | {verdict} |", flush=True)

"""Whether a difference is more than seeds make by themselves, by Student's t at 95%."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

MOST_SEEDS = 10
_CRITICAL_T = dict(enumerate((12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262), 2))  # by count of seeds


def is_noise(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Seed by seed, as the runs of one seed meet the same workload. One seed cannot tell, so it finds no noise."""
    gaps = [one - other for one, other in zip(ours, theirs, strict=True)]
    return len(gaps) > 1 and abs(fmean(gaps)) <= _CRITICAL_T[len(gaps)] * stdev(gaps) / math.sqrt(len(gaps))


def could_be_a_seed(value: float, seeds: Sequence[float]) -> bool:
    """Whether one more seed might well have given this value."""
    margin = _CRITICAL_T[len(seeds)] * stdev(seeds) * math.sqrt(1 + 1 / len(seeds)) if len(seeds) > 1 else 0
    return abs(value - fmean(seeds)) <= margin

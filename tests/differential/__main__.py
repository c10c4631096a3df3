"""Compares our ranking with the real kube-scheduler's on so many cases, from this seed on."""

import itertools
import sys
import tempfile
from pathlib import Path

from tests.differential.cases import Case
from tests.differential.comparison import Comparison
from tests.support.control_plane import ControlPlane

cases, first_seed = map(int, sys.argv[1:])
comparison = Comparison()
with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
    for seed in itertools.takewhile(lambda _: comparison.cases < cases, itertools.count(first_seed)):
        comparison.add(plane, Case(seed, 120))
        print(f"seed {seed}: {comparison.cases:,} cases, {len(comparison.differences)} differences", flush=True)
print(*comparison.differences[:3], sep="\n\n")
print(f"All nodes tie in {comparison.undecided} cases. Wrong picks without a score: {dict(comparison.wrong_without)}")
sys.exit(bool(comparison.differences))

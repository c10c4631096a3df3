"""`python -m tests.simulation COUNT [FIRST_SEED [placing|moving|surging]]` tells each seed's stories, on every core."""

import gc
import logging
import sys
from collections import Counter
from itertools import product
from multiprocessing import Pool

from extender.base.jit import compile_kernels
from tests.simulation.move_story import MoveStory
from tests.simulation.story import Story, tell
from tests.simulation.surge_story import SurgeStory

KINDS = {one.kind: one for one in (Story, MoveStory, SurgeStory)}


def outcome(seed_and_kind):
    try:
        story = tell(*seed_and_kind)
    except AssertionError as error:
        print(error, end="\n\n", flush=True)
        return Counter(failed=1)
    return story.checker.counts + Counter(passed=1)


def main(count, first=0, kind=None):
    seeds = range(int(first), int(first) + int(count))
    stories = list(product(seeds, [KINDS[kind]] if kind else KINDS.values()))
    logging.getLogger("extender").setLevel(logging.ERROR)
    compile_kernels()
    gc.freeze()  # or each pass would walk the libraries
    with Pool() as pool:
        totals = sum(pool.imap_unordered(outcome, stories, chunksize=10), Counter())
    print(f"{totals.pop('passed', 0)} of {len(stories)} schedules passed")
    print(", ".join(f"{name}: {number}" for name, number in sorted(totals.items())))
    sys.exit(totals["failed"] > 0)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`python -m tests.simulation COUNT [FIRST_SEED]` tells many stories, on every core."""

import gc
import logging
import sys
from collections import Counter
from multiprocessing import Pool

from extender.base.jit import compile_kernels
from tests.simulation.story import tell


def outcome(seed):
    try:
        story = tell(seed)
    except AssertionError as error:
        print(error, end="\n\n", flush=True)
        return Counter(failed=1)
    return story.checker.counts + Counter(passed=1)


def main(count, first=0):
    logging.getLogger("extender").setLevel(logging.ERROR)
    compile_kernels()
    gc.freeze()  # or each pass would walk the libraries
    with Pool() as pool:
        totals = sum(pool.imap_unordered(outcome, range(first, first + count), chunksize=10), Counter())
    print(f"{totals.pop('passed', 0)} of {count} schedules passed")
    print(", ".join(f"{name}: {number}" for name, number in sorted(totals.items())))
    sys.exit(totals["failed"] > 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""The fewest and least important pods that bring a node under its thresholds."""

import heapq
from collections.abc import Callable, Generator

from extender.base.jit import Floats
from extender.features.rebalance.planning import Plan
from extender.moves.candidate import Candidate, importance

Finder = Callable[[Candidate, list[Plan]], Plan | None]  # a destination, given other moves to be made first


def _fewest_for(candidates: list[Candidate], resource: int, excess: float) -> list[Candidate] | None:
    def clears(some: list[Candidate], count: int) -> bool:
        return sum(heapq.nlargest(count, (one.load[resource] for one in some))) >= excess

    pool = sorted(candidates, key=lambda one: (importance(one.pod), one.load[resource], one.pod.name))
    needed = next((count for count in range(len(pool) + 1) if clears(pool, count)), None)
    if needed is None:
        return None
    chosen = []
    for count in range(needed, 0, -1):
        # The shortest run from the least important pod that can do it must include its own last pod.
        end = next((end for end in range(count, len(pool)) if clears(pool[:end], count)), len(pool))
        *pool, last = pool[:end]
        chosen.append(last)
        excess -= last.load[resource]
    return chosen


def fewest(candidates: list[Candidate], excess: Floats) -> list[Candidate]:
    """Memory first, as it cannot be squeezed. Empty if not even all of them would do."""
    chosen: list[Candidate] = []
    for resource in (1, 0):
        rest = [one for one in candidates if one not in chosen]
        more = _fewest_for(rest, resource, excess[resource] - sum(one.load[resource] for one in chosen))
        if more is None:
            return []
        chosen += more
    return chosen


def relieve(candidates: list[Candidate], excess: Floats, find: Finder) -> Generator[None, None, list[Plan]]:
    """A pod with nowhere to go is struck off, and the choice is made again without it. It pauses after each search."""
    candidates = list(candidates)
    while chosen := fewest(candidates, excess):
        plans: list[Plan] = []
        for candidate in chosen:
            plan = find(candidate, plans)
            yield None
            if plan is None:
                candidates.remove(candidate)
                break
            plans.append(plan)
        else:
            return plans
    return []

"""Ranks the nodes that pass by the scorers, in order, and cuts the ranking to a shortlist."""

import zlib
from typing import NamedTuple

import numpy as np

from extender.base.jit import Bytes, FloatTable, Ints, kernel
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Profile, Scorer
from extender.scheduling.status import OK

_JITTER = 4e-7  # varies ties between pods


@kernel
def _passing(statuses: Bytes, rows: Ints) -> tuple[Ints, Ints]:
    positions, passing, count = np.empty(len(rows) + 1, np.int64), np.empty(len(rows) + 1, np.int64), 0
    for index in range(len(rows)):
        positions[count], passing[count] = index, rows[index]
        count += statuses[index] == OK
    return positions[:count], passing[:count]


@kernel
def _best(costs: FloatTable, rows: Ints, wanted: int, seed: int) -> Ints:
    last = len(costs) - 1

    def jittered(index: int) -> float:
        mixed = ((rows[index] + seed) * 0x9E3779B1) & 0xFFFFFFFF
        return float(costs[last, index] + (((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF) * (_JITTER / 2**32))

    def is_better(one: int, other: int) -> bool:
        for scorer in range(last):
            if costs[scorer, one] != costs[scorer, other]:
                return bool(costs[scorer, one] < costs[scorer, other])
        return bool(costs[last, one] < costs[last, other] + _JITTER) and jittered(one) < jittered(other)

    best = np.empty(min(wanted, len(rows)), np.int64)
    for index in range(len(rows)):
        place = min(index, len(best) - 1)
        if index < len(best) or is_better(index, best[place]):
            while place > 0 and is_better(index, best[place - 1]):
                best[place] = best[place - 1]
                place -= 1
            best[place] = index
    return best


class Ranking(NamedTuple):
    positions: Ints  # where each node that passes stands in the offer
    rows: Ints
    scorers: list[Scorer]  # the first of each step
    costs: FloatTable  # by step, then node
    seed: int

    def best(self, count: int) -> Ints:
        """Indexes into `rows`, the best first."""
        return _best(self.costs, self.rows, count, self.seed)

    def behind_on(self, index: int, tie: float = 0) -> str | None:
        """The first scorer that sets the node behind the best, by more than `tie`."""
        (differing,) = np.nonzero(np.abs(self.costs[:, index] - self.costs[:, self.best(1)[0]]) > tie)
        return self.scorers[differing[0]].name if len(differing) else None

    def shortlist(self, length: int) -> Ints:
        """Indexes into the offer, the best first. A length of 0 gives all, the rest in no order."""
        if length or len(self.rows) == 0:
            return self.positions.take(self.best(length))
        everyone, best = self.positions.copy(), self.best(1)[0]
        everyone[0], everyone[best] = everyone[best], everyone[0]
        return everyone


def rank(context: SchedulingContext, statuses: Bytes) -> Ranking:
    positions, rows = _passing(statuses, context.rows)
    is_ranked = len(rows) > 0 and not context.limits_only
    steps: dict[str, list[Scorer]] = {}
    for scorer in context.cluster[Profile].scorers if is_ranked else ():
        if (prepared := scorer.prepare(context)) is not None:
            steps.setdefault(scorer.name, []).append(prepared)
    costs = np.empty((len(steps), len(rows)))
    for total, (first, *others) in zip(costs, steps.values(), strict=True):
        first.score(context, rows, total)
        for other in others:
            other.score(context, rows, more := np.empty(len(rows)))
            total += more
    return Ranking(positions, rows, [step[0] for step in steps.values()], costs, zlib.crc32(context.pod.uid.encode()))

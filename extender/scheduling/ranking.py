"""Ranks the nodes that pass by the scorers, in order, and cuts the ranking to a shortlist."""

import zlib
from functools import reduce
from typing import NamedTuple

import numpy as np

from extender.base.jit import Bytes, Floats, FloatTable, Ints, kernel
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import SUM, Profile, ScorePlugin, Scorer
from extender.scheduling.status import OK

_MISSED = "missed preference"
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
    steps: list[str]
    costs: FloatTable  # by step, then node
    shares: dict[str, Floats]  # of the sum, by scorer
    seed: int

    def best(self, count: int) -> Ints:
        """Indexes into `rows`, the best first."""
        return _best(self.costs, self.rows, count, self.seed)

    def behind_on(self, index: int, tie: float = 0) -> str | None:
        """The first step that sets the node behind the best by more than `tie`; in the sum, the gravest share."""
        best = self.best(1)[0]
        (differing,) = np.nonzero(np.abs(self.costs[:, index] - self.costs[:, best]) > tie)
        step = self.steps[differing[0]] if len(differing) else None
        if step == SUM:
            return max(
                (name for name in self.shares if name != _MISSED),
                key=lambda name: float(self.shares[name][index] - self.shares[name][best]),
            )
        return step

    def shortlist(self, length: int) -> Ints:
        """Indexes into the offer, the best first. A length of 0 gives all, the rest in no order."""
        if length or len(self.rows) == 0:
            return self.positions.take(self.best(length))
        everyone, best = self.positions.copy(), self.best(1)[0]
        everyone[0], everyone[best] = everyone[best], everyone[0]
        return everyone


_Scored = list[tuple[Scorer, Floats]]


def _level_heat(scored: _Scored) -> None:
    """Nodes that we shun are often the coolest for that very reason."""
    for shunning in (costs for scorer, costs in scored if scorer.shuns):
        for heat in (costs for scorer, costs in scored if scorer.is_heat):
            np.maximum(heat, heat[shunning == shunning.min()].min(), out=heat)


def _preference_missed(scored: _Scored) -> Floats | None:
    """By how much each node meets pods' preferences less than kube-scheduler's pick. It counts a second time.

    That pick stays the best among cool nodes, and only a node that is far hotter gives a strong preference up.
    """
    stock = [(scorer, costs) for scorer, costs in scored if isinstance(scorer, ScorePlugin)]
    if not (preferences := [costs for scorer, costs in stock if scorer.is_preference]):
        return None
    preferred, total = reduce(np.add, preferences), reduce(np.add, [costs for _, costs in stock])
    missed: Floats = np.maximum(preferred - preferred[total == total.min()].max(), 0)
    return missed


def rank(context: SchedulingContext, statuses: Bytes) -> Ranking:
    positions, rows = _passing(statuses, context.rows)
    scored: _Scored = []
    for kind in context.cluster[Profile].scorers if len(rows) and context.is_ranked and not context.limits_only else ():
        if (scorer := kind.prepare(context)) is not None:
            scorer.score(context, rows, costs := np.empty(len(rows)))
            scored.append((scorer, costs))
    _level_heat(scored)
    shares = {scorer.name: costs for scorer, costs in scored if scorer.is_summed}
    steps: dict[str, Floats] = {}
    for scorer, costs in scored:
        step = scorer.step()
        steps[step] = steps[step] + costs if step in steps else costs
    if (missed := _preference_missed(scored)) is not None:
        shares[_MISSED], steps[SUM] = missed, steps[SUM] + missed
    table = np.array(list(steps.values())).reshape(len(steps), len(rows))
    return Ranking(positions, rows, list(steps), table, shares, zlib.crc32(context.pod.uid.encode()))

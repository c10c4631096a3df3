"""The ranking as prioritize's whole numbers from 0 to 10.

Nodes fall into classes by unit, PreferNoSchedule taint and cache tier. Each class gets a band of
scores, and load decides within it. The best class stands clear of the rest by more than
kube-scheduler's own scores usually differ.
"""

import numpy as np

from extender.jit import Floats, Ints, kernel
from extender.placement import ranking
from extender.placement.case import Case
from extender.placement.decision import hard_verdicts
from extender.placement.rules import cache, load, moves
from extender.placement.rules.policy import unit_verdicts
from extender.placement.verdict import Verdict

MAX_SCORE = 10
WEIGHT = 5  # in the scheduler's config; one of our points is then worth 50 of kube-scheduler's

# The least difference in load that is worth a point. A pod's own preference earns 200 from
# kube-scheduler, so with the coarser step it outweighs anything under 35% of a node.
_LOAD_STEP = 0.05
_LOAD_STEP_WITH_PREFERENCES = 0.1

_REFUSED = 1000


@kernel
def _ranks(values: Floats, least_gap: float) -> tuple[Ints, int]:
    """Each value's rank from 0, and the number of ranks. There are few distinct values, so nothing is sorted."""
    levels, count = np.empty(len(values)), 0
    for value in values:
        place = 0
        for level in range(count):
            place += levels[level] < value
        if place == count or levels[place] != value:
            for level in range(count, place, -1):
                levels[level] = levels[level - 1]
            levels[place], count = value, count + 1
    ranks, rank = np.zeros(len(values), np.int64), 0
    for level in range(1, count):
        if levels[level] - levels[level - 1] >= least_gap:
            rank += 1
            for index in range(len(values)):
                ranks[index] += values[index] >= levels[level]
    return ranks, rank + 1


@kernel
def _in_bands(classes: Ints, count: int, merit: Floats, least_step: float, lowest: int) -> Ints:
    best, worst = np.full(count, -np.inf), np.full(count, np.inf)
    for index, rank in enumerate(classes):
        best[rank], worst[rank] = max(best[rank], merit[index]), min(worst[rank], merit[index])
    second = 3 if count == 2 else 5
    places = second + 1 - lowest
    scores = np.empty(len(classes), np.int64)
    for index, rank in enumerate(classes):
        if rank == 0:
            top, bottom = MAX_SCORE, (lowest if count == 1 else 7 if count == 2 else 8)
        else:
            top = second - (rank - 1) * places // (count - 1)
            bottom = min(top, second + 1 - rank * places // (count - 1))
        step = max(least_step, (best[rank] - worst[rank]) / max(top - bottom, 1))
        scores[index] = max(bottom, top - int((best[rank] - merit[index]) / step + 0.5))
    return scores


def _standing(case: Case, needs: cache.Needs) -> Ints:
    """For each node, the first unit in which the pod could have it. Hot nodes come after all of those."""
    hard = hard_verdicts(case, needs)
    hard *= hard != Verdict.MAYBE_NO_IP.value
    strict = hard.copy()
    load.judge(case, strict)
    moves.judge(case, strict)
    policy = case.cluster.policies.governing(case.pod)
    standing: Ints = np.full(len(hard), _REFUSED) if policy else (hard != 0) * _REFUSED
    for seat in policy.seats if policy and not policy.missing_labels(case.pod) else ():
        if seat.policy.has_room(seat.position, case.pod):
            np.minimum(standing, (unit_verdicts(case, seat, hard) != 0) * _REFUSED + seat.position, out=standing)
    standing += (strict > Verdict.MAYBE_HOT.value) * (_REFUSED // 2)
    return standing


def score(case: Case) -> Ints:
    """The pod's own claim, if it has one, must be set aside. A node that filter would refuse gets 0."""
    needs = cache.needs_of(case.cluster, case.pod)
    standing = _standing(case, needs)
    usable = np.flatnonzero(standing < _REFUSED)
    scores = np.zeros(len(case.rows), np.int64)
    if len(usable):
        rows = case.rows.take(usable)
        ranked = ranking.rank(case, needs, rows)
        weight = case.cluster.config.load.rank_weight
        tiers, tier_count = _ranks(-ranked.cache_points, 2.0 * weight)  # so close, load can outweigh them
        order = (2.0 * standing.take(usable) + ranking.discouraged(case).take(rows)) * tier_count + tiers
        classes, count = _ranks(order, 1.0)
        step = _LOAD_STEP_WITH_PREFERENCES if case.pod.spec.has_soft_preferences else _LOAD_STEP
        scores[usable] = _in_bands(classes, count, ranked.merit, step * weight, int(len(rows) < len(scores)))
    return scores

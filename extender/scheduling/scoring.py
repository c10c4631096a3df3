"""The ranking as prioritize's whole numbers from 0 to 10, for a shortlist of more than one.

The steps before the sum sort the nodes into classes. Each class gets a band of scores, and the rest decide within it.
The best class stands clear of the others by more than kube-scheduler's own scores usually differ.
"""

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints, kernel
from extender.scheduling.evaluation import Evaluation
from extender.scheduling.plugin import SUM
from extender.state import ZONE_LABEL, UsageConfig

MAX_SCORE = 10
WEIGHT = 5  # in the scheduler's config; one of our points is then worth 50 of kube-scheduler's

_POINT = WEIGHT * 100 // MAX_SCORE
_LOAD_STEP = 0.05  # the least difference in load that is worth a point
_FOR_A_LATER_STEP = 3  # outweighs kube-scheduler's resource scores, which would undo packing

# The lowest score of the best class, and the highest of the rest. With more classes the gap is narrower.
_BETWEEN_TWO_CLASSES, _AMONG_MORE = (7, 3), (8, 5)


@kernel
def _in_bands(classes: Ints, tops: Ints, bottoms: Ints, costs: Floats, least_step: float) -> Ints:
    best, worst = np.empty(len(tops)), np.empty(len(tops))
    for rank in range(len(tops)):
        best[rank], worst[rank] = np.inf, -np.inf
    for index, rank in enumerate(classes):
        best[rank], worst[rank] = min(best[rank], costs[index]), max(worst[rank], costs[index])
    scores = np.empty(len(classes), np.int64)
    for index, rank in enumerate(classes):
        step = max(least_step, (worst[rank] - best[rank]) / max(tops[rank] - bottoms[rank], 1))
        scores[index] = max(bottoms[rank], tops[rank] - int((costs[index] - best[rank]) / step + 0.5))
    return scores


def _bands(count: int, has_rejections: bool) -> tuple[Ints, Ints]:
    """The top and the bottom score of each class. Rejected nodes are one more class, with 0 to themselves."""
    if count + has_rejections == 1:
        return np.array([MAX_SCORE]), np.array([0])
    lowest_of_the_best, highest_of_the_rest = _BETWEEN_TWO_CLASSES if count + has_rejections == 2 else _AMONG_MORE
    places = highest_of_the_rest + 1 - has_rejections
    cuts = highest_of_the_rest - np.arange(count) * places // max(count - 1, 1)
    return np.append(MAX_SCORE, cuts[:-1]), np.append(lowest_of_the_best, np.minimum(cuts[:-1], cuts[1:] + 1))


def _favourite(evaluation: Evaluation) -> int:
    """The node that the pod's reservation counts on, while that still passes."""
    reservation, ranking = evaluation.context.own_reservation, evaluation.ranking
    if reservation and len(reserved := np.flatnonzero(ranking.rows == reservation.rows[0])):
        return int(reserved[0])
    return int(ranking.best(1)[0])


def _classes(costs: FloatTable) -> tuple[Ints, int]:
    """Each node's class, numbered from 0 for the best, and how many there are."""
    classes = np.zeros(costs.shape[1], np.int64)
    for of_step in costs:
        levels = np.unique(of_step, return_inverse=True)[1]
        classes = np.unique(classes * len(levels) + levels, return_inverse=True)[1]
    return classes, int(classes.max()) + 1


def score(evaluation: Evaluation) -> Ints:
    """For each offered node. One that filter would reject gets 0."""
    context, ranking = evaluation.context, evaluation.ranking
    scores = np.zeros(len(context.rows), np.int64)
    if evaluation.is_rejected:
        return scores
    favourite, at = _favourite(evaluation), ranking.steps.index(SUM)
    classes, count = _classes(ranking.costs[:at])
    tops, bottoms = _bands(count, has_rejections=len(ranking.rows) < len(context.rows))
    # No node of its class outscores the favourite, on which the pod's reservation counts.
    behind = np.maximum(ranking.costs[at:] - ranking.costs[at:, favourite, None], 0) * (classes == classes[favourite])
    loads = np.where(classes == classes[favourite], behind[-1], ranking.costs[-1])
    by_load = _in_bands(classes, tops, bottoms, loads, _LOAD_STEP * context.cluster.config[UsageConfig].rank_weight)
    lost = np.ceil(behind[0] / _POINT) + _FOR_A_LATER_STEP * behind[1:-1].any(axis=0)
    if context.pod.peers:  # the next replica is ranked before we hear where this one went, so it keeps to that zone
        zones = context.cluster.nodes.labels.codes(ZONE_LABEL)[ranking.rows]
        lost = np.maximum(lost, (zones != zones[favourite]) & (classes == classes[favourite]))
    scores[ranking.positions] = np.maximum(by_load - lost, bottoms[classes])
    return scores

"""The ranking as prioritize's whole numbers from 0 to 10.

The scorers before load sort the nodes into classes. Each class gets a band of scores, and load decides within it.
The best class stands clear of the rest by more than kube-scheduler's own scores usually differ.
"""

import numpy as np

from extender.base.jit import Floats, Ints, kernel
from extender.scheduling.evaluation import Evaluation
from extender.scheduling.ranking import Ranking
from extender.scheduling.scorers.spread import ReplicaSpread
from extender.state import UsageConfig

MAX_SCORE = 10
WEIGHT = 5  # in the scheduler's config; one of our points is then worth 50 of kube-scheduler's

# The least difference in load that is worth a point. A pod's own preference earns 200 from
# kube-scheduler, so with the coarser step it outweighs anything under 35% of a node.
_LOAD_STEP = 0.05
_LOAD_STEP_WITH_PREFERENCES = 0.1

# Beside a node that kube-scheduler must take: 350 of its points, more than spreading and resources together.
_RUNNER_UP_SCORES = 3, 2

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


def _classes(ranking: Ranking) -> tuple[Ints, int]:
    """Each node's class, numbered from 0 for the best, and how many there are."""
    classes = np.zeros(len(ranking.rows), np.int64)
    for scorer, costs in zip(ranking.scorers[:-1], ranking.costs, strict=False):
        if not scorer.follows_reservations:
            levels = np.unique(costs, return_inverse=True)[1]
            classes = np.unique(classes * len(levels) + levels, return_inverse=True)[1]
    return classes, int(classes.max()) + 1


def _decisive(ranking: Ranking, favourite: int) -> Ints:
    scores = np.ones(len(ranking.rows), np.int64)
    runners_up = [index for index in ranking.best(len(_RUNNER_UP_SCORES) + 1).tolist() if index != favourite]
    for index, points in zip([favourite, *runners_up], (MAX_SCORE, *_RUNNER_UP_SCORES), strict=False):
        scores[index] = points
    return scores


def _graded(evaluation: Evaluation, favourite: int | None) -> Ints:
    context, ranking = evaluation.context, evaluation.ranking
    (classes, count), loads = _classes(ranking), ranking.costs[-1]
    if favourite is not None:  # no node outscores it by being cooler, or load would undo kube-scheduler's spreading
        loads = np.where(classes == classes[favourite], np.maximum(loads, loads[favourite]), loads)
    step = _LOAD_STEP_WITH_PREFERENCES if context.pod.spec.has_soft_preferences else _LOAD_STEP
    bands = _bands(count, has_rejections=len(ranking.rows) < len(context.rows))
    scores = _in_bands(classes, *bands, loads, step * context.cluster.config[UsageConfig].rank_weight)
    for scorer, costs in zip(ranking.scorers, ranking.costs, strict=True):
        # The favourite may be the only top scorer in its zone, and would often lose to the many in fuller ones.
        if favourite is not None and isinstance(scorer, ReplicaSpread):
            scores[(costs > costs[favourite]) & (scores == MAX_SCORE)] -= 1
    return scores


def score(evaluation: Evaluation) -> Ints:
    """For each offered node. One that filter would reject gets 0."""
    context, ranking = evaluation.context, evaluation.ranking
    scores = np.zeros(len(context.rows), np.int64)
    if evaluation.is_rejected:
        return scores
    favourite = _favourite(evaluation) if any(scorer.follows_reservations for scorer in ranking.scorers) else None
    if favourite is None or context.pod.spec.has_soft_preferences:
        scores[ranking.positions] = _graded(evaluation, favourite)
    else:
        scores[ranking.positions] = _decisive(ranking, favourite)
    return scores

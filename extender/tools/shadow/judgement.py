"""What we would have said of a node that another scheduler has given a pod."""

from typing import NamedTuple

import numpy as np

from extender.scheduling import STATUSES, SchedulingContext, evaluate, fit
from extender.state import Cluster, Pod

AGREED, ALLOWED, REFUSED = "agreed", "allowed", "refused"
UNCOMPARED = "uncompared"
_TIE = 1e-6


class Judgement(NamedTuple):
    result: str
    rule: str = ""  # that refuses the node, or the step of the ranking that sets it behind our pick
    reason: str = ""
    pick: str = ""  # empty if the pod would have stayed Pending


def judge(cluster: Cluster, pod: Pod, row: int, now: float) -> Judgement:
    """The cluster is as it was just before the binding."""
    # Where our model of kube-scheduler's filters falls short, another node may only seem to be a choice.
    has_known_choices = not fit.not_evaluated(cluster, pod.namespace, pod.spec)
    rows = np.union1d(fit.feasible_rows(cluster, pod), [row]) if has_known_choices else np.array([row])
    evaluation = evaluate(SchedulingContext(cluster, pod, rows, now))
    ranking = evaluation.ranking
    pick = "" if evaluation.is_rejected else cluster.nodes.names[ranking.rows[ranking.best(1)[0]]]
    if status := STATUSES.get(evaluation.choice.statuses[np.searchsorted(rows, row)]):
        return Judgement(REFUSED, status.rule, status.reason, pick)
    if not has_known_choices:
        return Judgement(ALLOWED, UNCOMPARED, pick=pick)
    step = ranking.behind_on(int(np.searchsorted(ranking.rows, row)), _TIE)
    return Judgement(ALLOWED, step, pick=pick) if step else Judgement(AGREED, pick=cluster.nodes.names[row])

"""A node whose kubelet turns pods away stays idle, and would draw each next pod. It comes last for a while."""

from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Scorer


class KubeletRejections(Scorer, frozen=True):
    name = "kubelet"

    own: dict[str, float]  # by node; where all have rejected its workload, the one that did so longest ago is best
    others: dict[str, float]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        pod, turned_away = context.pod, context.cluster.turned_away
        own, others = turned_away.of(pod.workload, context.now), turned_away.of(pod.namespace, context.now)
        return cls(own, others) if own or others else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = _seconds_left(context, self.others).take(rows) > 0
        if 2 * costs.sum() > len(rows):  # one workload must not herd the others onto a few nodes
            costs[:] = 0
        costs += _seconds_left(context, self.own).take(rows)


def _seconds_left(context: SchedulingContext, until: dict[str, float]) -> Floats:
    nodes = context.cluster.nodes
    by_row = np.zeros(nodes.capacity)
    for name in until.keys() & nodes.row_of.keys():
        by_row[nodes.row_of[name]] = until[name] - context.now
    return by_row

"""A node whose kubelet turns pods away stays idle, and would draw each next pod. It comes last for a while."""

from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Scorer


class KubeletRejections(Scorer, frozen=True):
    name = "kubelet"

    until: dict[str, float]  # by node; where all have rejected pods, the one that did so longest ago is best

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        until = context.cluster.turned_away.of(context.pod.namespace, context.now)
        return cls(until) if until else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        nodes = context.cluster.nodes
        by_row = np.zeros(nodes.capacity)
        for name in self.until.keys() & nodes.row_of.keys():
            by_row[nodes.row_of[name]] = self.until[name] - context.now
        by_row.take(rows, out=costs)

"""While an unneeded node is drained, the other such nodes come last: a replacement there would keep them from going."""

from typing import Self

from extender.base.jit import Floats, Ints
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.marks import NodeMarks
from extender.scheduling import SchedulingContext, Scorer


class UnneededNodes(Scorer, frozen=True):
    name = "scale-down"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        if not context.cluster[Autoscalers].are_steered:
            return None
        return cls() if (context.cluster[NodeMarks].unneeded & context.cluster.nodes.departing()).any() else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = context.cluster[NodeMarks].unneeded.take(rows)

"""An evicted pod's replacement goes where we planned, and back to its old node last."""

from typing import Self

from extender.base.jit import Floats, Ints
from extender.scheduling import SchedulingContext, Scorer

_NO_ROW = -1


class PlannedDestination(Scorer, frozen=True):
    name = "rebalancing"

    destination: int
    source: int

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        if context.move is None:
            return None
        row_of = context.cluster.nodes.row_of
        return cls(row_of.get(context.move.destination, _NO_ROW), row_of.get(context.move.source, _NO_ROW))

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = rows == self.source
        costs -= rows == self.destination

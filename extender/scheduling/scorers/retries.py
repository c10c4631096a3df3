"""A pod whose volume could not be made where we sent it is sent elsewhere next, to another zone if there is one."""

from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Scorer
from extender.state import ZONE_LABEL


class FailedTries(Scorer, frozen=True):
    name = "earlier tries"

    tried: tuple[int, ...]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        row_of = context.cluster.nodes.row_of
        return cls(tuple(row_of[name] for name in context.tried if name in row_of)) if context.tried else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        zones, tried = context.cluster.nodes.labels.codes(ZONE_LABEL), np.array(self.tried, np.int64)
        costs[:] = (zones[rows, None] == zones[tried]).sum(axis=1) + (rows[:, None] == tried).sum(axis=1)

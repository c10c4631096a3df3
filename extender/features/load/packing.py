"""With `load.strategy: pack`, nodes in use are filled up to the target before another is opened."""

from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints
from extender.features.load.config import LoadConfig
from extender.features.load.real_load import fill
from extender.scheduling import SchedulingContext, Scorer, missing_readings, shares_in_use
from extender.state import LIKELY

_WELL_FILLED, _LIGHT, _UNREAD, _EMPTY, _OVER_TARGET = range(5)  # the best first
_WELL_FILLED_FROM = 0.5  # of the target; a node below it is one that we hope to see emptied


class Packing(Scorer, frozen=True):
    name = "packing"
    shuns = True

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if context.cluster.config[LoadConfig].strategy == "pack" else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        filled = fill(context, shares_in_use(context, rows))
        is_empty = context.cluster.nodes.reschedulable[rows] + context.reserved.pods[rows, LIKELY] == 0
        is_empty |= context.cluster.nodes.emptying[rows]
        costs[:] = np.where(filled >= _WELL_FILLED_FROM, _WELL_FILLED, _LIGHT)
        costs[missing_readings(context)[rows]] = _UNREAD
        costs[is_empty], costs[filled > 1] = _EMPTY, _OVER_TARGET
        if context.pod.peers:  # replicas keep apart among the nodes that will stay anyway
            peers = context.peers_by_row()[rows] * (costs != _LIGHT)
            costs += peers / (peers + 1)

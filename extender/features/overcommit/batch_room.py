"""A Batch pod goes only where the offer is sure and rests on a fresh reading, and first where most of it is free."""

from typing import Self

import numpy as np

from extender.base.jit import Bytes, Floats, FloatTable, Ints
from extender.features.overcommit.offers import Offers, batch_columns
from extender.features.slo_config import SloConfig
from extender.scheduling import Detail, Rule, SchedulingContext, Scorer, Severity, Status
from extender.scheduling.status import status

NO_ROOM = status(Severity.HARD, "batch", "node(s) could not spare enough for this Batch pod")
NOTHING_NEW = status(Severity.HARD, "batch", "node(s) offered nothing new to Batch pods")


def _applies(context: SchedulingContext) -> bool:
    cluster = context.cluster
    return context.pod.is_batch and bool(cluster[Offers].ours.any()) and not cluster[SloConfig].has_koordinator


def _free(context: SchedulingContext) -> FloatTable:
    cluster = context.cluster
    return cluster[Offers].usable(context.now) - batch_columns(cluster.nodes.requested) - context.reserved.batch


class BatchRoom(Rule, frozen=True):
    statuses = NO_ROOM, NOTHING_NEW

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if _applies(context) else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        offers, rows, free = context.cluster[Offers], context.rows, _free(context)[context.rows]
        for index, victims in enumerate(context.victims):
            free[index] += np.sum([victim.resources.batch for victim in victims], axis=0)
        is_ours, is_open = offers.ours[rows], context.cluster.usage.fresh(context.now)[rows] & offers.is_on
        NO_ROOM.give(statuses, is_ours & (free < context.pod.resources.batch).any(axis=1))
        NOTHING_NEW.give(statuses, is_ours & ~is_open)

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        if status is NO_ROOM:
            return Detail("its offer is changing, or services need the room", "wait, or request less")
        if context.cluster[Offers].is_on:
            return Detail("it has no fresh reading", "mend the source of load")
        return Detail("overcommit is off", "set overcommit.enabled, or create the pod again")


class MostBatchRoom(Scorer, frozen=True):
    """Readings leave Batch pods out, so the coolest node would draw them all."""

    name = "batch room"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if _applies(context) else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = -(_free(context)[rows] / np.maximum(context.cluster.nodes.size[rows], 1)).min(axis=1)

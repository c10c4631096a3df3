"""A moved pod's replacement goes where its measured load fits, and not back to the node that it relieved."""

from typing import Self

import numpy as np

from extender.base.jit import Bytes, FloatTable, Mask
from extender.features.load.thresholds import HOT
from extender.features.rebalance.config import RebalanceConfig
from extender.scheduling import Detail, Replaced, Rule, SchedulingContext, Severity, Status
from extender.scheduling.status import status
from extender.state import LIKELY, RESOURCES, Cluster, Load, Reserved

WOULD_BE_HOT = status(Severity.SOFT, "load", HOT.reason)
EVICTED_FROM = status(Severity.SOFT, "load", "node(s) were just relieved of this workload")


def high_marks(cluster: Cluster, rows: int | slice = slice(None)) -> FloatTable:
    """The load above which each node is hot; infinite for a resource with no threshold."""
    percents = np.array([cluster.config[RebalanceConfig].high_thresholds.get(resource, 0) for resource in RESOURCES])
    return np.where(percents > 0, cluster.nodes.size[rows] * percents / 100, np.inf)


def stays_cool(cluster: Cluster, reserved: Reserved, load: Load, now: float) -> Mask:
    """The nodes that are known to stay under the eviction thresholds with this load added."""
    usage = cluster.usage
    if not any(cluster.config[RebalanceConfig].high_thresholds.values()):
        return cluster.nodes.present
    used = np.maximum(usage.latest, usage.measured) + usage.unreported + reserved.load[:, LIKELY]
    cool: Mask = (used + load <= high_marks(cluster)).all(axis=1) & usage.fresh(now)
    return cool


class StaysCool(Rule, frozen=True):
    relaxes = True  # the pod is better off anywhere than Pending
    statuses = WOULD_BE_HOT, EVICTED_FROM

    move: Replaced

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls(context.move) if context.move else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        is_cool = stays_cool(context.cluster, context.reserved, self.move.load, context.now)[context.rows]
        objections = ~is_cool * np.uint8(WOULD_BE_HOT.code)
        objections[context.rows == context.cluster.nodes.row_of.get(self.move.source, -1)] = EVICTED_FROM.code
        np.maximum(statuses, objections, out=statuses)

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        return Detail(f"the pod replaces one that is moved from {self.move.source}", "let the node cool")

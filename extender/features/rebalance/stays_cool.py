"""An evicted pod's replacement goes where its measured load fits, and not back to the node that it relieved."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, FloatTable, Mask
from extender.features.load.thresholds import HOT
from extender.features.rebalance.config import RebalanceConfig
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import Replaced, View
from extender.state.cluster import Cluster
from extender.state.config import RESOURCES
from extender.state.pods.demand import Load
from extender.state.reservations.claims import LIKELY, Claimed

WOULD_BE_HOT = verdict(Severity.SOFT, "load", HOT.reason)
EVICTED_FROM = verdict(Severity.SOFT, "load", "node(s) were just relieved of this workload")


def high_marks(cluster: Cluster) -> FloatTable:
    """The load above which each node is hot; infinite for a resource with no threshold."""
    marks = np.full_like(cluster.nodes.size, np.inf)
    for index, resource in enumerate(RESOURCES):
        if percent := cluster.config[RebalanceConfig].high_thresholds.get(resource):
            marks[:, index] = cluster.nodes.size[:, index] * percent / 100
    return marks


def stays_cool(cluster: Cluster, claimed: Claimed, load: Load, now: float) -> Mask:
    """The nodes that are known to stay under the eviction thresholds with this load added."""
    usage = cluster.usage
    if not any(cluster.config[RebalanceConfig].high_thresholds.values()):
        return cluster.nodes.present
    used = np.maximum(usage.latest, usage.measured) + usage.unreported + claimed.load[:, LIKELY]
    cool: Mask = (used + load <= high_marks(cluster)).all(axis=1) & (usage.read_at > usage.fresh_after(now))
    return cool


class StaysCool(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = True  # the pod is better off anywhere than Pending
    verdicts: ClassVar[tuple[Verdict, ...]] = WOULD_BE_HOT, EVICTED_FROM

    move: Replaced

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls(view.move) if view.move else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        is_cool = stays_cool(view.cluster, view.claimed, self.move.load, view.now)[view.rows]
        objections = ~is_cool * np.uint8(WOULD_BE_HOT.code)
        objections[view.rows == view.cluster.nodes.row_of.get(self.move.source, -1)] = EVICTED_FROM.code
        np.maximum(verdicts, objections, out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail(f"the pod replaces one evicted from {self.move.source}", "let the node cool")

"""An evicted pod's replacement goes where the rebalancer planned, or else where its measured load fits."""

import numpy as np

from extender.cluster.claims import LIKELY
from extender.cluster.state import Cluster
from extender.config import RESOURCES
from extender.jit import Bytes, Floats, Ints, Mask
from extender.placement.case import Case
from extender.placement.verdict import Verdict


def high_marks(cluster: Cluster) -> Floats:
    """The load above which each node is hot; infinite for a resource with no threshold."""
    marks = np.full_like(cluster.nodes.size, np.inf)
    for index, resource in enumerate(RESOURCES):
        if percent := cluster.config.rebalance.high_thresholds.get(resource):
            marks[:, index] = cluster.nodes.size[:, index] * percent / 100
    return marks


def stays_cool(cluster: Cluster, load: tuple[float, float], now: float) -> Mask:
    """The nodes that are known to stay under the eviction thresholds with this load added."""
    usage = cluster.usage
    if not any(cluster.config.rebalance.high_thresholds.values()):
        return cluster.nodes.present
    used = np.maximum(usage.latest, usage.measured) + usage.unreported + cluster.claims.load[:, LIKELY]
    cool: Mask = (used + load <= high_marks(cluster)).all(axis=1) & (usage.read_at > usage.fresh_after(now))
    return cool


def judge(case: Case, verdicts: Bytes) -> bool:
    """Relaxes like the load thresholds, as the pod is better off anywhere than Pending."""
    if case.move is None:
        return False
    objections = ~stays_cool(case.cluster, case.move.load, case.now)[case.rows] * np.uint8(Verdict.HOT)
    objections[case.rows == case.cluster.nodes.row_of.get(case.move.source, -1)] = Verdict.EVICTED_FROM
    np.maximum(verdicts, objections, out=verdicts)
    return True


def steer(case: Case, passing: Ints) -> Ints:
    """Narrows the indexes of the passing nodes. A pod with preferences of its own keeps its choice."""
    if case.move is None:
        return passing
    rows, row_of = case.rows[passing], case.cluster.nodes.row_of
    planned: Ints = passing[rows == row_of.get(case.move.destination, -1)]
    if len(planned) and not case.pod.spec.has_soft_preferences:
        return planned
    elsewhere: Ints = passing[rows != row_of.get(case.move.source, -1)]
    return elsewhere if len(elsewhere) else passing

"""Replaces the pods whose disruption budget blocks the drain of a cordoned node, or of one with a spot notice."""

from collections.abc import Iterator

import numpy as np

from extender.features.rebalance.planning import Planning, Step
from extender.moves.candidate import Candidate
from extender.moves.gate import LEAVING
from extender.moves.proposal import Aim
from extender.scheduling import Terms
from extender.scheduling.prospects import may_grow
from extender.state import Cluster, Pod

BLOCKED = "DrainBlocked"


def blocking_pods(cluster: Cluster, row: int) -> list[Pod]:
    pods = cluster.nodes.details[row].pods
    return [pod for pod in pods if pod.is_reschedulable and pod.started and cluster.budgets.split([pod])[1]]


class Drains:
    name, reason, aim, needs_usage = "drain", "ReplacedForDrain", Aim.DRAIN, False

    def batches(self, planning: Planning) -> Iterator[list[Pod]]:
        cluster, nodes = planning.cluster, planning.cluster.nodes
        for row in np.flatnonzero(nodes.departing() & nodes.present & (nodes.reschedulable > 0)).tolist():
            if not nodes.departing()[row]:  # since the last pause, it was uncordoned, or its row went to another
                continue
            name, pods = nodes.names[row], blocking_pods(cluster, row)
            yield [] if planning.gate.is_spent else planning.movable(pods, self.aim)
            if why := planning.why_they_stay([pod for pod in pods if planning.staying.get(pod) != LEAVING]):
                planning.tell(name, BLOCKED, f"A disruption budget holds pods that we cannot replace first: {why}")

    def steps(self, planning: Planning, candidates: list[Candidate]) -> Iterator[Step]:
        cluster = planning.cluster
        for candidate in candidates:
            pod = candidate.pod
            if not (ways := planning.ways(candidate, self.aim)) or not planning.gate.has_allowance(ways[0], self.aim):
                continue
            terms = Terms(our_rules=pod.scheduler in planning.schedulers)
            plan = planning.find(candidate, self.aim, terms, ~cluster.nodes.departing())
            if plan or may_grow(cluster, pod, None):  # an autoscaler adds a node for a replacement that waits
                planning.staying.pop(pod, None)
                state = "has a spot notice" if cluster.nodes.has_spot_notice[pod.row] else "is cordoned"
                why = f"{pod.node} {state}, and the pod's disruption budget allows no eviction"
                yield from planning.through_gate(self, ways[0], plan and plan.placement, why)
            yield None

"""The ways of scheduling that are compared: stock kube-scheduler, Koordinator's formula on top, and ours."""

from collections import Counter
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from extender.cluster.pods import Pod
from extender.cluster.policy import Seat
from extender.cluster.state import Cluster
from extender.config import RESOURCES
from extender.jit import Floats, Ints, kernel
from extender.kube.objects import NodeSelector
from extender.placement import fit, scoring
from extender.placement.placer import Placer
from extender.placement.verdict import Verdict

# kube-scheduler's weights for these two plugins; its two resource scores weigh 1 each.
_NODE_AFFINITY_WEIGHT, _TAINT_WEIGHT = 2, 3
_UNSTATED_SHARE = (100 / 250, 1.0)  # for a missing request it assumes 100m and 200Mi, and we 250m and 200Mi


class Placement(NamedTuple):
    row: int
    seat: Seat | None = None


@kernel
def _resource_scores(
    rows: Ints, size: Floats, cpu: Floats, memory: Floats, assumed: Floats, asked: Floats, pod_assumed: Floats
) -> Ints:
    """LeastAllocated plus BalancedAllocation."""
    scores = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        free, lean = 0, 0.0
        for resource in range(2):
            if size[row, resource] > 0:
                stated = (memory[row] if resource else cpu[row]) + asked[resource]
                unstated = assumed[row, resource] + pod_assumed[resource] - stated
                counted = stated + unstated * _UNSTATED_SHARE[resource]
                free += int(max(size[row, resource] - counted, 0) * 100 / size[row, resource])
                lean += (1 - 2 * resource) * min(stated / size[row, resource], 1)
        scores[index] = free // 2 + int((1 - abs(lean) / 2) * 100)
    return scores


class Stock:
    def __init__(self, cluster: Cluster, random: Random) -> None:
        self.cluster = cluster
        self._random = random

    def place(self, pod: Pod, now: float) -> Placement | None:
        rows = fit.feasible_rows(self.cluster, pod)
        return Placement(self._best(pod, rows, 0)) if len(rows) else None

    def refusals(self, pod: Pod, now: float) -> dict[str, int]:
        """Why a pod that `place` refuses has no node, as counts of nodes."""
        return {reason: len(rows) for reason, rows in fit.first_objections(self.cluster, pod).items()}

    def on_readings(self, taken_at: float, usage_of: Callable[[Pod], Floats]) -> None:
        """Stock scheduling reads none."""

    def _best(self, pod: Pod, rows: Ints, extra: Ints | int) -> int:
        nodes, demand = self.cluster.nodes, pod.demand
        asked = np.array([demand.requests.get(resource, 0) for resource in RESOURCES], np.float64)
        cpu, memory = (nodes.requested[resource] for resource in RESOURCES)
        scores = _resource_scores(rows, nodes.size, cpu, memory, nodes.assumed_load, asked, np.array(demand.assumed))
        scores += extra
        if nodes.taints.values:
            scores -= 100 * _TAINT_WEIGHT * nodes.untolerated(pod.spec.tolerations, "PreferNoSchedule")[rows]
        if wishes := pod.spec.affinity.node_affinity.preferred:
            met = np.sum([one.weight * nodes.selected_by(NodeSelector((one.preference,)))[rows] for one in wishes], 0)
            scores += _NODE_AFFINITY_WEIGHT * (100 * met // max(met.max(), 1))
        best = (scores == scores.max()).nonzero()[0]
        return int(rows[self._random.choice(best)])


class Koordinator(Stock):
    """LoadAwareScheduling's score at weight 1, and its filter if the config has load thresholds."""

    _REPORT_INTERVAL = 60

    def __init__(self, cluster: Cluster, random: Random) -> None:
        super().__init__(cluster, random)
        self._lately: list[tuple[float, str]] = []  # when each pod was placed, and its UID
        self._unreported = np.zeros_like(cluster.nodes.size)
        weights = np.array([cluster.config.load.weights.get(resource, 0) for resource in RESOURCES])
        self._weights = weights / weights.sum()

    def on_readings(self, taken_at: float, usage_of: Callable[[Pod], Floats]) -> None:
        pods = self.cluster.pods
        self._lately = [(at, uid) for at, uid in self._lately if at > taken_at - self._REPORT_INTERVAL and uid in pods]
        self._unreported[:] = 0
        for _, uid in self._lately:
            pod = pods[uid]
            self._unreported[pod.row] += np.maximum(pod.demand.estimate - np.nan_to_num(usage_of(pod)), 0)

    def place(self, pod: Pod, now: float) -> Placement | None:
        nodes, usage = self.cluster.nodes, self.cluster.usage
        rows = fit.feasible_rows(self.cluster, pod)
        percent = (usage.measured + self._unreported + pod.demand.estimate) * 100 / np.maximum(nodes.size, 1)
        is_fresh = usage.read_at > usage.fresh_after(now)
        if nodes.thresholds.any():
            is_over = ((percent.round() > nodes.thresholds) & (nodes.thresholds > 0)).any(axis=1)
            rows = rows[~(is_over & is_fresh)[rows]]
        if len(rows) == 0:
            return None
        scores = np.maximum(100 - percent, 0).astype(np.int64) @ self._weights * is_fresh
        row = self._best(pod, rows, scores[rows].astype(np.int64))
        self._lately.append((now, pod.uid))
        self._unreported[row] += pod.demand.estimate
        return Placement(row)


class Extended(Stock):
    """kube-scheduler calling our filter and prioritize."""

    def __init__(self, cluster: Cluster, random: Random) -> None:
        super().__init__(cluster, random)
        self._placer = Placer(cluster)

    def refusals(self, pod: Pod, now: float) -> dict[str, int]:
        verdicts = self._placer.consider(pod, fit.feasible_rows(self.cluster, pod), now).choice.verdicts
        return super().refusals(pod, now) | Counter(Verdict(one).reason for one in verdicts.tolist() if one)

    def place(self, pod: Pod, now: float) -> Placement | None:
        offered = fit.feasible_rows(self.cluster, pod)
        if len(offered) == 0:
            return None
        decision = self._placer.consider(pod, offered, now)
        if decision.is_refused:
            self._placer.commit(decision)  # a pod that passes is bound at once, and needs no claim
            return None
        rows = decision.rows
        if len(rows) == 1:
            return Placement(int(rows[0]), decision.choice.seat)
        ours = self._placer.score(pod, rows, now) * (scoring.WEIGHT * 100 // scoring.MAX_SCORE)
        return Placement(self._best(pod, rows, ours), decision.choice.seat)

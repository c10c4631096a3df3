"""The ways of scheduling that are compared: stock kube-scheduler, Koordinator's formula on top, and ours."""

from collections import Counter
from random import Random
from typing import NamedTuple

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints, kernel
from extender.features.load.config import LoadConfig
from extender.features.load.thresholds import NodeThresholds
from extender.features.overcommit.conversion import Conversions
from extender.scheduling import STATUSES, Placer, SchedulingContext, fit, scoring, unit_affinity
from extender.scheduling.scorers.images import ImageLocality
from extender.scheduling.scorers.node_affinity import NodeAffinity
from extender.scheduling.scorers.pod_affinity import InterPodAffinity
from extender.scheduling.scorers.taints import TaintToleration
from extender.scheduling.scorers.topology_spread import PodTopologySpread
from extender.scheduling.unit_tolerations import with_tolerations
from extender.state import RESOURCES, Cluster, Load, Pod, PolicyUnit
from extender.tools.simulate.model.plugins import HostPorts, feasible_rows, objections
from extender.tools.simulate.model.site import Site

_SCORE_PLUGINS = TaintToleration, NodeAffinity, PodTopologySpread, InterPodAffinity, ImageLocality
_UNSTATED_SHARE = (100 / 250, 1.0)  # for a missing request it assumes 100m and 200Mi, and we 250m and 200Mi
_Pair = tuple[Floats, Floats]  # the columns of CPU and memory


class Pick(NamedTuple):
    row: int
    unit: PolicyUnit | None = None


@kernel
def _resource_scores(
    rows: Ints, allocatable: _Pair, requested: _Pair, assumed: FloatTable, asked: Load, own: Load, prefers_full: bool
) -> Ints:
    """LeastAllocated or MostAllocated, plus BalancedAllocation."""
    scores = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        total, lean = 0, 0.0
        for resource in range(2):
            size = allocatable[1][row] if resource else allocatable[0][row]
            if size > 0:
                stated = (requested[1][row] if resource else requested[0][row]) + asked[resource]
                unstated = assumed[row, resource] + own[resource] - stated
                counted = min(stated + unstated * _UNSTATED_SHARE[resource], size)
                total += int((counted if prefers_full else size - counted) * 100 / size)
                lean += (1 - 2 * resource) * min(stated / size, 1)
        scores[index] = total // 2 + int((1 - abs(lean) / 2) * 100)
    return scores


class Stock:
    _PREFERS_FULL = False

    def __init__(self, cluster: Cluster, random: Random, ports: HostPorts) -> None:
        self.cluster = cluster
        self._random = random
        self._ports = ports

    def place(self, pod: Pod, now: float) -> Pick | None:
        rows = self.feasible_rows(pod)
        return Pick(self._best(pod, rows, 0)) if len(rows) else None

    def admitted(self, pod: Pod) -> Pod:
        """A pod from a snapshot may carry what our webhook gave it."""
        return unit_affinity.noted(pod, unit_affinity.Note(own=unit_affinity.given(pod).own))

    def feasible_rows(self, pod: Pod) -> Ints:
        return feasible_rows(self.cluster, self._ports, pod)

    def rejections(self, pod: Pod, now: float) -> dict[str, int]:
        """Why a pod that `place` refuses has no node, as counts of nodes."""
        counts = Counter({reason: len(rows) for reason, rows in fit.first_objections(self.cluster, pod).items()})
        rows = fit.feasible_rows(self.cluster, pod)
        for reason, refused in objections(self.cluster, self._ports, pod):
            counts[reason] += int(refused[rows].sum())
            rows = rows[~refused[rows]]
        return dict(+counts)

    def on_readings(self, taken_at: float, site: Site) -> None:
        """Stock scheduling reads none."""

    def scores(self, pod: Pod, rows: Ints) -> Ints:
        """kube-scheduler's own, up to a constant."""
        nodes, requests = self.cluster.nodes, pod.resources.requests
        allocatable, requested = ((one["cpu"], one["memory"]) for one in (nodes.allocatable, nodes.requested))
        asked, assumed = (float(requests.get("cpu", 0)), float(requests.get("memory", 0))), pod.resources.assumed
        scores = _resource_scores(rows, allocatable, requested, nodes.assumed_load, asked, assumed, self._PREFERS_FULL)
        context = SchedulingContext(self.cluster, pod, rows, 0)
        for plugin in filter(None, (kind.prepare(context) for kind in _SCORE_PLUGINS)):
            scores += context.profile.weights.get(plugin.plugin, 0) * plugin.normalized(context, rows)
        return scores

    def _best(self, pod: Pod, rows: Ints, extra: Ints | int) -> int:
        scores = self.scores(pod, rows) + extra
        return int(rows[self._random.choice((scores == scores.max()).nonzero()[0])])


class MostAllocated(Stock):
    """kube-scheduler with that scoring strategy, the usual way to pack."""

    _PREFERS_FULL = True


class Koordinator(Stock):
    """LoadAwareScheduling's score at weight 1, and its filter if the config has load thresholds."""

    _REPORT_INTERVAL = 60

    def __init__(self, cluster: Cluster, random: Random, ports: HostPorts) -> None:
        super().__init__(cluster, random, ports)
        self._lately: list[tuple[float, str]] = []  # when each pod was placed, and its UID
        self._unreported = np.zeros_like(cluster.nodes.size)
        weights = np.array([cluster.config[LoadConfig].weights.get(resource, 0) for resource in RESOURCES])
        self._weights = weights / weights.sum()

    def on_readings(self, taken_at: float, site: Site) -> None:
        pods = self.cluster.pods
        self._lately = [(at, uid) for at, uid in self._lately if at > taken_at - self._REPORT_INTERVAL and uid in pods]
        self._unreported[:] = 0
        for _, uid in self._lately:
            pod = pods[uid]
            self._unreported[pod.row] += np.maximum(pod.resources.estimate - np.nan_to_num(site.usage_of(pod)), 0)

    def place(self, pod: Pod, now: float) -> Pick | None:
        nodes, usage = self.cluster.nodes, self.cluster.usage
        rows = self.feasible_rows(pod)
        percent = (usage.measured + self._unreported + pod.resources.estimate) * 100 / np.maximum(nodes.size, 1)
        is_fresh = usage.fresh(now)
        if (thresholds := self.cluster[NodeThresholds]).percent.any():
            is_over = ((percent.round() > thresholds.percent) & (thresholds.percent > 0)).any(axis=1)
            rows = rows[~(is_over & is_fresh)[rows]]
        if len(rows) == 0:
            return None
        scores = np.maximum(100 - percent, 0).astype(np.int64) @ self._weights * is_fresh
        row = self._best(pod, rows, scores[rows].astype(np.int64))
        self._lately.append((now, pod.uid))
        self._unreported[row] += pod.resources.estimate
        return Pick(row)


class Extended(Stock):
    """kube-scheduler calling our filter and prioritize."""

    def __init__(self, cluster: Cluster, random: Random, ports: HostPorts) -> None:
        super().__init__(cluster, random, ports)
        self._placer = Placer(cluster)
        self._pods_polled_at = -np.inf
        cluster[Conversions].assume_the_charts_class()

    def admitted(self, pod: Pod) -> Pod:
        pod = self.cluster[Conversions].admitted(pod)
        return with_tolerations(self.cluster, unit_affinity.noted(pod, unit_affinity.due(self.cluster, pod)))

    def on_readings(self, taken_at: float, site: Site) -> None:
        config = self.cluster.config[LoadConfig]
        if (config.learns or self.cluster.usage.batch) and taken_at >= self._pods_polled_at + config.pod_poll_interval:
            self._pods_polled_at = taken_at
            site.meter.report_pods(self.cluster, taken_at)

    def rejections(self, pod: Pod, now: float) -> dict[str, int]:
        codes = self._placer.consider(pod, self.feasible_rows(pod), now).choice.statuses
        return super().rejections(pod, now) | Counter(STATUSES[code].reason for code in codes.tolist() if code)

    def place(self, pod: Pod, now: float) -> Pick | None:
        offered = self.feasible_rows(pod)
        if len(offered) == 0:
            return None
        evaluation = self._placer.consider(pod, offered, now)
        rows = offered[self._placer.commit(evaluation)]  # the reservation ends at once, with the binding
        if len(rows) <= 1:
            return Pick(int(rows[0]), evaluation.choice.unit) if len(rows) else None
        ours = self._placer.score(pod, rows, now) * (scoring.WEIGHT * 100 // scoring.MAX_SCORE)
        return Pick(self._best(pod, rows, ours), evaluation.choice.unit)

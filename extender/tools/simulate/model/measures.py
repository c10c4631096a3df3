"""What is counted during a run, and the figures that come of it."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from extender.base.jit import Floats, Ints
from extender.features.cache import locality
from extender.features.cache.config import CacheConfig
from extender.features.prices.prices import HOURS_A_MONTH, Prices
from extender.kube.koordinator import BATCH_RESOURCES
from extender.state import RESOURCES, ZONE_LABEL, Cluster, Pod
from extender.tools.simulate.model.autoscaler import must_stay
from extender.tools.simulate.model.concentration import Concentration
from extender.tools.simulate.report.rounding import rounded
from extender.tools.simulate.scenario.setting import Setting

Unit = tuple[str, int]  # a policy's key, and a position; one past the last stands for "in no unit"

NO_TIER = "none"
OF_READINGS = (
    "hotNodeMinutes",
    "cpuHotNodeMinutes",
    "memoryHotNodeMinutes",
    "hotPercentOfNodeTime",
    "meanCpuPercent",
    "meanMemoryPercent",
    "cpuSpreadPercent",
)
_MOST_FRAMES = 480


@dataclass
class Result:
    figures: dict[str, Any]
    hours: list[float]
    cpu_percent: Floats  # frames by nodes; NaN for a node that is lost or virtual
    memory_percent: Floats
    pods_in_units: list[Counter[Unit]]


class Measures:
    def __init__(self, setting: Setting, cluster: Cluster, *, bills_every_node: bool = False) -> None:
        self._cluster, self._scenario, self._start = cluster, setting.scenario, setting.start
        self._hot_above = np.array((self._scenario.hot_above, self._scenario.memory_hot_above))
        self._tells_heat = setting.tells_heat
        virtual = (pool for pool in self._scenario.pools if pool.virtual and setting.states_prices)
        core_prices = {name: pool.price for pool in virtual for name in pool.node_names}
        self._core_prices = np.array([core_prices.get(name, math.nan) for name in setting.nodes])
        self._is_always_billed = np.array([bills_every_node or must_stay(node) for node in setting.nodes.values()])
        self._is_autoscaled = np.array([name in setting.autoscaled for name in setting.nodes])
        self._reschedulable = np.zeros(len(setting.nodes), np.int64)
        self._zones = [node.metadata.labels.get(ZONE_LABEL, "") for node in setting.nodes.values()]
        self._concentration = Concentration()
        self._stride = math.ceil(self._scenario.duration / self._scenario.readings.interval / _MOST_FRAMES)
        self._samples = 0
        self._frames: list[tuple[float, Floats, Counter[Unit]]] = []
        self._in_units: Counter[Unit] = Counter()
        self._peaks: Counter[Unit] = Counter()
        self._tiers: Counter[str] = Counter()
        self._sums: dict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()

    def _count(self, pod: Pod, column: int, sign: int) -> None:
        self._reschedulable[column] += sign * pod.is_reschedulable
        if pod.peers:
            self._concentration.count(pod.peers.workload, pod.node, self._zones[column], sign)

    def count_bound(self, pod: Pod, column: int, obstacle: str | None) -> Unit | None:
        self._count(pod, column, 1)
        self.counts[obstacle or "unhindered"] += 1
        if not (policy := self._cluster.policies.governing(pod)):
            return None
        policy_unit = self._cluster.policies.scale_in_unit(pod)
        unit = policy.key, policy_unit.position if policy_unit else len(policy.units)
        self._in_units[unit] += 1
        self._peaks[unit] = max(self._peaks[unit], self._in_units[unit])
        return unit

    def count_gone(self, pod: Pod, column: int, unit: Unit | None) -> None:
        self._count(pod, column, -1)
        if unit:
            self._in_units[unit] -= 1

    def count_wait(self, since: float, until: float) -> None:
        seconds = max(until - max(since, self._start), 0)  # a replay's history is not on the clock
        self._sums["wait"] += seconds
        self._sums["longest"] = max(self._sums["longest"], seconds)

    def count_start(self, pod: Pod, row: int, created: float, now: float) -> None:
        self.count_wait(created, now)
        nodes = self._cluster.nodes
        for dataset in locality.needs_of(self._cluster, pod).datasets if pod.spec.volumes else ():
            tiers = (
                tier.name
                for tier in self._cluster.config[CacheConfig].preferred
                if nodes.labels.memo((tier.name, dataset), partial(locality.tier_nodes, nodes, dataset, tier.name))[row]
            )
            self._tiers[next(tiers, NO_TIER)] += 1

    def sample(self, elapsed: float, seconds: float, rows: Ints, loads: Floats) -> None:
        """Stands for so many seconds. A load of NaN is unknown."""
        nodes, sums = self._cluster.nodes, self._sums
        minutes = min(seconds, self._scenario.duration - elapsed) / 60
        is_real = nodes.present[rows] & ~nodes.virtual[rows] & (nodes.size[rows, 0] > 0)
        percent = np.where(is_real[:, None], 100 * loads / np.maximum(nodes.size[rows], 1), np.nan)
        if len(real := percent[~np.isnan(percent[:, 0])]):
            is_hot = real > self._hot_above
            sums["node"] += minutes * len(real)
            sums["hot"] += minutes * np.count_nonzero(is_hot.any(axis=1))
            for index, resource in enumerate(RESOURCES):
                sums[f"hot {resource}"] += minutes * np.count_nonzero(is_hot[:, index])
                sums[resource] += minutes * real[:, index].sum()
            sums["spread"] += minutes * len(real) * real[:, 0].std()
        in_use = np.where(self._is_autoscaled, nodes.present[rows], self._reschedulable > 0)
        sums["in use"] += minutes * np.count_nonzero(in_use[is_real])
        sums["batch"] += minutes * nodes.requested[BATCH_RESOURCES["cpu"]].sum()
        sums["pod"] += minutes * self._reschedulable.sum()
        self._concentration.sample(minutes)
        hourly = self._cluster[Prices].hourly()[rows] * (in_use | nodes.virtual[rows] | self._is_always_billed)
        by_cores = self._core_prices * nodes.requested["cpu"][rows] / 1000
        sums["cost"] += minutes / 60 * np.where(np.isnan(by_cores), hourly, by_cores).sum()
        if self._samples % self._stride == 0:
            self._frames.append((elapsed / 3600, percent, +self._in_units))
        self._samples += 1

    def result(self) -> Result:
        sums, counts, node_minutes = self._sums, self.counts, self._sums["node"] or 1
        tiers = [*(tier.name for tier in self._cluster.config[CacheConfig].preferred), NO_TIER]

        def by_unit(counted: Counter[Unit]) -> dict[str, list[int]]:
            policies = sorted(self._cluster.policies.valid.items())
            return {key: [counted[key, place] for place in range(len(one.units) + 1)] for key, one in policies}

        worst_node, worst_zone = self._concentration.percentages()
        figures = {
            "podsCreated": counts["created"],
            "podsWithoutIp": counts["ip"],
            "podsWithoutStock": counts["stock"],
            "podsPendingAtEnd": counts["pending"],
            "pendingPodMinutes": sums["wait"] / 60,
            "longestPendingMinutes": sums["longest"] / 60,
            "hotNodeMinutes": sums["hot"],
            "cpuHotNodeMinutes": sums["hot cpu"],
            "memoryHotNodeMinutes": sums["hot memory"],
            "hotPercentOfNodeTime": 100 * sums["hot"] / node_minutes,
            "meanCpuPercent": sums["cpu"] / node_minutes,
            "meanMemoryPercent": sums["memory"] / node_minutes,
            "cpuSpreadPercent": sums["spread"] / node_minutes,
            "worstNodePercent": worst_node,
            "worstZonePercent": worst_zone,
            "nodeHours": sums["in use"] / 60,
            "cost": sums["cost"],
            "costPerMonth": sums["cost"] * HOURS_A_MONTH * 3600 / self._scenario.duration,
            "podsDrained": counts["drained"],
            "evictions": counts["evicted"],
            "batchEvictions": counts["batch evicted"],
            "batchCoreHours": sums["batch"] / 60_000,
            "offersWritten": counts["offers"],
            "evictionsPerDay": counts["evicted"] * 86400 / self._scenario.duration,
            "movesPerPodPerDay": counts["evicted"] * 1440 / (sums["pod"] or 1),
            "podsReplacedFirst": counts["replaced first"],
            "movesUndone": counts["undone"],
            "replacementsEvictedWithinAnHour": counts["bounced"],
        }
        shown: dict[str, Any] = {key: rounded(value) for key, value in figures.items()}
        shown |= {} if self._tells_heat else dict.fromkeys(OF_READINGS)
        shown |= {
            "cacheStarts": {tier: self._tiers[tier] for tier in tiers},
            "podsPerUnitAtEnd": by_unit(self._in_units),
            "podsPerUnitAtPeak": by_unit(self._peaks),
        }
        hours, percents, units = zip(*self._frames, strict=True)
        cpu, memory = np.moveaxis(np.array(percents), 2, 0)
        return Result(shown, list(hours), cpu, memory, list(units))

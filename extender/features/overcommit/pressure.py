"""The nodes on which services have grown into what Batch pods hold."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from extender.base.jit import Floats
from extender.features.overcommit.offers import batch_columns
from extender.features.overcommit.shortage import Shortage, Victims, least_loss
from extender.features.slo_config import AGENT_LABEL, SloConfig, Thresholds
from extender.kube.koordinator import BATCH_RESOURCES
from extender.state import Cluster, Load, Pod

_CPU, _MEMORY = range(2)
_CPU_RELIEF, _MEMORY_RELIEF = 5, 2  # points of a node below its threshold, at which evictions stop
_LEAST_HELP = 0.01  # of the excess; a pod that uses less would be killed for nothing
_STARVED_BELOW = 0.5  # of what they request


class _Strain(NamedTuple):
    """Of one resource on one node."""

    used: float
    mark: float
    enough: float
    load_of: Callable[[Pod], float]
    why: str


def _figures(resource: str, used: float, mark: float, size: float) -> str:
    return f"with {resource} at {used / size:.0%} (threshold {mark / size:.0%})"


class Pressure:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._nodes, self._usage = cluster, cluster.nodes, cluster.usage
        self._busy_since: dict[str, float] = {}

    def shortages(self, victims: Victims, now: float) -> Iterator[Shortage | None]:
        """One for each node with a Batch pod, the fullest first; None where it is well."""
        nodes, usage = self._nodes, self._usage
        assert usage.batch
        used = usage.whole - usage.batch.departed()
        has_batch = batch_columns(nodes.requested).any(axis=1)
        rows = np.flatnonzero(has_batch & usage.fresh(now) & nodes.machine_size.all(axis=1))
        fullness = used[rows, _MEMORY] / nodes.machine_size[rows, _MEMORY]
        names = {row: nodes.names[row] for row in rows[np.argsort(-fullness)].tolist()}
        self._busy_since = {name: self._busy_since[name] for name in names.values() if name in self._busy_since}
        for row, name in names.items():
            is_there = nodes.names[row] == name and nodes.present[row]
            yield self._shortage(row, used[row], victims, now) if is_there else None

    def _shortage(self, row: int, used: Floats, victims: Victims, now: float) -> Shortage | None:
        name, node, read_at = self._nodes.names[row], self._nodes.details[row], self._usage.read_at[row]
        stated = self._cluster[SloConfig].thresholds(node.labels)
        cpu, memory = self._of_cpu(row, used[_CPU], stated, now), self._of_memory(row, used[_MEMORY], stated, now)
        if cpu is None:
            self._busy_since.pop(name, None)
        elif read_at - self._busy_since.setdefault(name, read_at) < stated.cpu_evict_time_window_seconds:
            cpu = None
        for strain in filter(None, (memory, cpu)):
            loads = {pod: strain.load_of(pod) for pod in node.pods if pod.is_batch}
            staying = strain.used - sum(load for pod, load in loads.items() if victims.is_going(pod))
            able = {pod: load for pod, load in loads.items() if victims.may_go(pod)}
            if staying > strain.mark and (chosen := _enough_of(able, staying - strain.enough, strain is memory)):
                return Shortage(chosen, f"services need the room on {name}, {strain.why}")
        return None

    def _load(self, pod: Pod, now: float) -> Load:
        return self._usage.of_pod(pod, now) or pod.resources.batch

    def _of_memory(self, row: int, used: float, stated: Thresholds, now: float) -> _Strain | None:
        size, allocatable = self._nodes.machine_size[row, _MEMORY], self._nodes.size[row, _MEMORY]
        if used <= (mark := min(size * stated.memory_evict_threshold_percent / 100, allocatable)):
            return None
        lower = stated.memory_evict_lower_percent
        enough = min(mark, size * lower / 100) if lower else mark - size * _MEMORY_RELIEF / 100
        return _Strain(
            used, mark, enough, lambda pod: self._load(pod, now)[_MEMORY], _figures("memory", used, mark, size)
        )

    def _of_cpu(self, row: int, used: float, stated: Thresholds, now: float) -> _Strain | None:
        nodes, size, services = self._nodes, self._nodes.machine_size[row, _CPU], self._usage.latest[row, _CPU]
        asked, relief = nodes.requested[BATCH_RESOURCES["cpu"]][row], size * _CPU_RELIEF / 100
        # Under the agent's quota they never make the node busy, and would starve here while others had room.
        quota = size * stated.cpu_suppress_threshold_percent / 100
        fed = max(quota - services, 0) / _STARVED_BELOW
        if used > quota - relief and asked > fed and any(AGENT_LABEL in pod.labels for pod in nodes.details[row].pods):
            return _Strain(asked, fed, fed, lambda pod: pod.resources.batch[_CPU], "and leave it too little CPU")
        # Cycles that a Batch pod takes beyond its request were idle, and it yields them without being killed.
        used, mark = min(used, services + asked), size * (stated.cpu_evict_threshold_percent or 100) / 100

        def load_of(pod: Pod) -> float:
            return min(self._load(pod, now)[_CPU], pod.resources.batch[_CPU])

        return _Strain(used, mark, mark - relief, load_of, _figures("CPU", used, mark, size)) if used > mark else None


def _enough_of(loads: dict[Pod, float], excess: float, largest_first: bool) -> list[Pod]:
    """For memory the largest go first, as in Koordinator, since one of them may be the cause."""
    helpful = (pod for pod, load in loads.items() if load > _LEAST_HELP * excess)
    chosen = []
    for pod in sorted(helpful, key=lambda pod: (pod.priority, -loads[pod] * largest_first, least_loss(pod))):
        if excess > 0:
            chosen.append(pod)
            excess -= loads[pod]
    return chosen

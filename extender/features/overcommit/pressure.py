"""The nodes on which services have grown into what Batch pods hold."""

from collections.abc import Iterator

import numpy as np

from extender.base.jit import Floats
from extender.features.overcommit.offers import batch_columns
from extender.features.overcommit.shortage import Shortage, Victims, least_loss
from extender.features.slo_config import SloConfig
from extender.state import RESOURCES, Cluster, Pod

_CPU, _MEMORY = range(2)
_RELIEF = 5, 2  # points of a node below its threshold, at which evictions stop
_LEAST_HELP = 0.01  # of the excess; a pod that uses less would be killed for nothing


class Pressure:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._busy_since: dict[str, float] = {}

    def shortages(self, victims: Victims, now: float) -> Iterator[Shortage | None]:
        """One for each node with a Batch pod, the fullest first; None where it is well."""
        cluster, nodes, usage = self._cluster, self._cluster.nodes, self._cluster.usage
        assert usage.batch
        bound, used = batch_columns(nodes.requested), usage.whole - usage.batch.departed()
        # Cycles that a Batch pod takes beyond its request were idle, and it yields them without being killed.
        used[:, _CPU] = np.minimum(used[:, _CPU], usage.latest[:, _CPU] + bound[:, _CPU])
        rows = np.flatnonzero(bound.any(axis=1) & usage.fresh(now))
        fullness = (used[rows] / np.maximum(nodes.machine_size[rows], 1))[:, _MEMORY]
        names = {row: nodes.names[row] for row in rows[np.argsort(-fullness)].tolist()}
        self._busy_since = {name: self._busy_since[name] for name in names.values() if name in self._busy_since}
        for row, name in names.items():
            yield self._shortage(row, used[row], victims, now) if cluster.nodes.names[row] == name else None

    def _shortage(self, row: int, used: Floats, victims: Victims, now: float) -> Shortage | None:
        nodes, read_at = self._cluster.nodes, self._cluster.usage.read_at[row]
        name, size = nodes.names[row], nodes.machine_size[row]
        stated = self._cluster[SloConfig].thresholds(nodes.details[row].labels)
        percents = stated.cpu_evict_threshold_percent or 100, stated.memory_evict_threshold_percent
        marks = np.minimum(size * percents / 100, nodes.size[row])  # beyond its allocatable, the kubelet evicts
        is_over = (used > marks) & (size > 0)
        if is_over[_CPU]:
            is_over[_CPU] = read_at - self._busy_since.setdefault(name, read_at) >= stated.cpu_evict_time_window_seconds
        else:
            self._busy_since.pop(name, None)
        for index in (one for one in (_MEMORY, _CPU) if is_over[one]):
            enough = marks[index] - size[index] * _RELIEF[index] / 100
            if index == _MEMORY and stated.memory_evict_lower_percent:
                enough = min(marks[index], size[index] * stated.memory_evict_lower_percent / 100)
            loads = {pod: self._load(pod, index, now) for pod in nodes.details[row].pods if pod.is_batch}
            staying = used[index] - sum(load for pod, load in loads.items() if victims.is_going(pod))
            able = {pod: load for pod, load in loads.items() if victims.may_go(pod)}
            if staying > marks[index] and (chosen := _enough_of(able, staying - enough, index)):
                figures = (
                    f"{RESOURCES[index]} at {used[index] / size[index]:.0%}, above {marks[index] / size[index]:.0%}"
                )
                return Shortage(chosen, f"services need the room on {name}, which has its {figures}")
        return None

    def _load(self, pod: Pod, index: int, now: float) -> float:
        asked = pod.resources.batch
        used = (self._cluster.usage.of_pod(pod, now) or asked)[index]
        return min(used, asked[index]) if index == _CPU else used


def _enough_of(loads: dict[Pod, float], excess: float, index: int) -> list[Pod]:
    """For memory the largest go first, as in Koordinator, since one of them may be the cause."""
    helpful = (pod for pod, load in loads.items() if load > _LEAST_HELP * excess)
    chosen = []
    for pod in sorted(helpful, key=lambda pod: (pod.priority, -loads[pod] * (index == _MEMORY), least_loss(pod))):
        if excess > 0:
            chosen.append(pod)
            excess -= loads[pod]
    return chosen

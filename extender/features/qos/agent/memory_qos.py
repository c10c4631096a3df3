"""Memory QoS: the kernel reclaims what a service has requested last, and can slow it down before its limit."""

from collections import Counter, defaultdict

from extender.features.qos.agent.cgroups import Cgroup, Plan
from extender.features.qos.agent.pods import Container
from extender.features.qos.settings import MemoryQos

_UNSET = {"memory.min": "0", "memory.low": "0", "memory.high": "max"}
_STEP = 2**20  # whole pages on any processor, so a value reads back as it was written


def _where_unset(cgroup: Cgroup, wanted: dict[str, int]) -> dict[str, str]:
    """A file that has a value is the kubelet's, under its own MemoryQoS."""
    free = (file for file, size in wanted.items() if size >= _STEP and cgroup.original(file) == _UNSET[file])
    return {file: str(wanted[file] // _STEP * _STEP) for file in free}


def _throttled_from(container: Container, percent: int, allocatable: int) -> int:
    limit, request = container.cgroup.read("memory.max"), container.memory_request
    most = allocatable if limit == "max" else int(limit)
    return request + (most - request) * percent // 100 if most > request else 0


class Protection:
    """Lasts one round."""

    def __init__(self, allocatable: int) -> None:
        self._allocatable = allocatable
        self._sums = defaultdict[Cgroup, Counter[str]](Counter)

    def plan(self, pod: Cgroup, ancestors: list[Cgroup], containers: list[Container], settings: MemoryQos) -> Plan:
        percents = {"memory.min": settings.min_limit_percent, "memory.low": settings.low_limit_percent}
        plan, total = Plan(), Counter[str]()
        for one in containers if any(percents.values()) or settings.throttling_percent else ():
            wanted = {file: one.memory_request * percent // 100 for file, percent in percents.items()}
            total.update(wanted)
            if 0 < settings.throttling_percent < 100:
                wanted["memory.high"] = _throttled_from(one, settings.throttling_percent, self._allocatable)
            plan[one.cgroup] = _where_unset(one.cgroup, wanted)
        if +total:
            # Only what is in use, as the kernel would share the rest out among the other pods, Batch ones too.
            in_use = int(pod.read("memory.current")) + _STEP
            for ancestor in ancestors:
                self._sums[ancestor].update({file: min(size, in_use) for file, size in total.items()})
            plan[pod] = _where_unset(pod, total)
        return plan

    def plan_for_ancestors(self) -> Plan:
        """No cgroup has more protection than its parent."""
        return {cgroup: _where_unset(cgroup, total) for cgroup, total in self._sums.items()}

"""What a pod will probably use: what its workload's replicas really do, or else what it states."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from extender.state.pods.pods import REPLICATING_KINDS, Pod, Workload
from extender.state.pods.resources import Load

A_CORE = 1000
_MEMORY_OF_A_CORE = 4 * 2**30  # as general-purpose machines are built
_FEARED_REQUESTS = 4
_SET_APART = 0.0, 0.0
_LEAST_SHARE = 0.1  # of its requests: replicas that idle now must not make a burst of them look free


class Doubt(NamedTuple):
    """About a pod with no history. Columns keep these three in this order."""

    cpu_by_limit: float = 0  # the part of its estimate that only its limit suggests
    memory_by_limit: float = 0
    feared: float = 0  # what it may use beyond its estimate, in millicores, with memory counted as the CPU beside it


def doubt_about(pod: Pod, estimate: Load) -> Doubt:
    """A Job's siblings may be early in their work, so only replicas end the doubt."""
    stated = pod.resources
    if estimate == _SET_APART:
        return Doubt()
    if estimate != stated.estimate and pod.workload and pod.workload.kind in REPLICATING_KINDS:
        return Doubt()
    cpu = min(stated.limits.get("cpu") or math.inf, max(A_CORE, _FEARED_REQUESTS * stated.assumed[0])) - estimate[0]
    memory = min(stated.limits.get("memory") or math.inf, _MEMORY_OF_A_CORE) - estimate[1]
    feared = max(cpu, memory * A_CORE // _MEMORY_OF_A_CORE, 0)
    if estimate != stated.estimate:
        return Doubt(feared=feared)
    return Doubt(max(estimate[0] - stated.assumed[0], 0), max(estimate[1] - stated.assumed[1], 0), feared)


class Estimates:
    def __init__(self) -> None:
        self.memory = 3600.0  # seconds: enough for a restart of all its pods, or a pause at zero
        self.counts_batch = True
        self._learnt: dict[Workload, tuple[Load, float]] = {}  # the mean of its replicas, and until when it counts

    def learn(self, means: Mapping[Workload, Load], now: float) -> None:
        self._learnt = {workload: known for workload, known in self._learnt.items() if known[1] > now}
        self._learnt |= {workload: (mean, now + self.memory) for workload, mean in means.items()}

    def learnt(self, pod: Pod, now: float) -> Load | None:
        known = self._learnt.get(pod.workload) if pod.workload else None
        return known[0] if known and known[1] > now else None

    def of(self, pod: Pod, now: float) -> Load:
        """In whole numbers, which a column can add and take off again exactly."""
        if not self.counts_batch and pod.is_batch:
            return _SET_APART
        if (mean := self.learnt(pod, now)) is None:
            return pod.resources.estimate
        if not (pod.workload and pod.workload.kind in REPLICATING_KINDS):
            # Its siblings may be other steps, or early in their work, so they can only show that it needs more.
            cpu, memory = map(min, pod.resources.estimate, pod.resources.assumed)
            return max(mean[0], cpu) // 1, max(mean[1], memory) // 1
        cpu, memory = pod.resources.assumed
        return max(mean[0], _LEAST_SHARE * cpu) // 1, max(mean[1], _LEAST_SHARE * memory) // 1

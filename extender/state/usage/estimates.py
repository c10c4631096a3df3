"""What a pod will probably use: what its workload's replicas really do, or else what it states."""

from collections.abc import Mapping

from extender.state.pods.pods import REPLICATING_KINDS, Pod, Workload
from extender.state.pods.resources import Load

A_CORE = 1000
_LEAST_SHARE = 0.1  # of its requests: replicas that idle now must not make a burst of them look free


def doubt_about(pod: Pod, estimate: Load) -> float:
    """The CPU that a pod with no history may use beyond its estimate: it may well keep a core busy."""
    if estimate != pod.resources.estimate:
        return 0
    return max(min(pod.resources.limits.get("cpu") or A_CORE, A_CORE) - estimate[0], 0)


class Estimates:
    def __init__(self) -> None:
        self.memory = 3600.0  # seconds: enough for a restart of all its pods, or a pause at zero
        self._learnt: dict[Workload, tuple[Load, float]] = {}  # the mean of its replicas, and until when it counts

    def learn(self, means: Mapping[Workload, Load], now: float) -> None:
        self._learnt = {workload: known for workload, known in self._learnt.items() if known[1] > now}
        self._learnt |= {workload: (mean, now + self.memory) for workload, mean in means.items()}

    def learnt(self, pod: Pod, now: float) -> Load | None:
        known = self._learnt.get(pod.workload) if pod.workload else None
        return known[0] if known and known[1] > now else None

    def of(self, pod: Pod, now: float) -> Load:
        """In whole numbers, which a column can add and take off again exactly."""
        if (mean := self.learnt(pod, now)) is None:
            return pod.resources.estimate
        if not (pod.workload and pod.workload.kind in REPLICATING_KINDS):
            # Its siblings may be other steps, or early in their work, so they can only show that it needs more.
            cpu, memory = map(min, pod.resources.estimate, pod.resources.assumed)
            return max(mean[0], cpu) // 1, max(mean[1], memory) // 1
        cpu, memory = pod.resources.assumed
        return max(mean[0], _LEAST_SHARE * cpu) // 1, max(mean[1], _LEAST_SHARE * memory) // 1

"""CPU QoS: Batch pods run only on the cycles that services leave.

An idle cgroup yields only to its siblings, the Burstable pods. Against a Guaranteed pod, it has all the weight of those
that are not running. So Guaranteed pods get more weight, and Batch pods a quota that follows what the others use.
"""

import math

from extender.features.qos.agent.cgroups import Cgroup
from extender.features.qos.agent.cpu_use import Quota, Use

_LEAST_CORES = 0.05  # so that it still answers its probes, and can shut down
_MORE_WEIGHT, _MOST_WEIGHT = 10, 10_000


def fair_share(uses: list[Use], cores: float) -> float:
    """The quota under which they would use so many cores in all. What one leaves goes to the others."""
    demands = sorted(math.inf if one.was_throttled or not one.seconds else one.cores for one in uses)
    while len(demands) > 1 and demands[0] < cores / len(demands):
        cores -= demands.pop(0)
    return max(cores / max(len(demands), 1), _LEAST_CORES)


def files_for_batch(pod: Cgroup, cores: float, *, kernel_has_idle: bool) -> dict[str, str]:
    quota = Quota.of(pod)
    files = quota.changed_to(min(max(round(cores, 2) * quota.period, 1000), quota.runtime or math.inf))
    return files | {"cpu.idle": "1"} if kernel_has_idle else files


def files_for_guaranteed(pod: Cgroup) -> dict[str, str]:
    """Its quota keeps it from taking what Burstable pods have requested."""
    weight = min(_MORE_WEIGHT * int(pod.original("cpu.weight")), _MOST_WEIGHT)
    return {"cpu.weight": str(weight)} if Quota.of(pod).runtime else {}

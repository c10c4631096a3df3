"""What a node can spare: its threshold, less the predicted peak of all but its Batch pods."""

from typing import NamedTuple

import numpy as np

from extender.base.jit import Floats, FloatTable
from extender.features.slo_config import Colocation
from extender.kube.koordinator import BATCH_RESOURCES
from extender.state import LIKELY, RESOURCES, Cluster

# Of a peak's lead over the present use. Memory is remembered for longer, as it cannot be squeezed.
_HALF_LIVES = np.array([1800, 4 * 3600])


def faded(peaks: FloatTable, present: FloatTable, seconds: float) -> FloatTable:
    return np.asarray(present + np.maximum(peaks - present, 0) * 0.5 ** (seconds / _HALF_LIVES))


class Needs(NamedTuple):
    """By row, under each of Koordinator's policies. They include the system, or its reserve if that is more."""

    size: FloatTable
    by_policy: dict[str, FloatTable]

    @classmethod
    def of(cls, cluster: Cluster, peaks: FloatTable, now: float) -> "Needs":
        nodes, usage = cluster.nodes, cluster.usage
        services, reserve = usage.of_services(now), nodes.machine_size - nodes.size
        system = usage.batch.system if usage.batch else 0
        coming, overhead = cluster.reservations.held.load[:, LIKELY], np.maximum(reserve, system)
        # Memory that Batch pods hold beyond their requests is as taken as a service's. They would yield such CPU.
        beyond = usage.whole[:, 1] - usage.latest[:, 1] - nodes.requested[BATCH_RESOURCES["memory"]]
        overhead[:, 1] += np.maximum(beyond, 0)
        unmeasured = np.minimum(peaks + services.unmeasured, usage.whole)  # such a pod counts at its request
        used = np.maximum(peaks + usage.unreported, unmeasured) + coming + overhead - system
        requested = np.column_stack([nodes.requested[name] for name in RESOURCES]) + coming + overhead
        larger = np.maximum(used, requested + services.above_requests)
        return cls(nodes.machine_size, {"usage": used, "request": requested, "maxUsageRequest": larger})

    def spare(self, row: int, strategy: Colocation) -> Floats:
        percents = strategy.cpu_reclaim_threshold_percent, strategy.memory_reclaim_threshold_percent
        policies = strategy.cpu_calculate_policy, strategy.memory_calculate_policy
        needed = [self.by_policy[policy][row, index] for index, policy in enumerate(policies)]
        return np.asarray(np.maximum(self.size[row] * percents / 100 - needed, 0) // 1)

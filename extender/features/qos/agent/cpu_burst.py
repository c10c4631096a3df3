"""CPU Burst: a container may spend the quota that it has left unused, and on an idle node it gets a larger one."""

from typing import NamedTuple

from extender.features.qos.agent.cgroups import Cgroup, Plan
from extender.features.qos.agent.cpu_use import CpuMeter, Quota, Use
from extender.features.qos.agent.pods import Container
from extender.features.qos.settings import CpuBurst

# Koordinator's steps, for each round.
_GROWTH, _BACK_OFF = 1.2, 0.8
_GROWS_BELOW = 0.9  # of the node's threshold
_RESTS_BELOW = 0.6  # of the container's limit


class Stretch(NamedTuple):
    factor: float = 1.0  # of the container's own quota
    seconds_above: float = 0.0  # its limit, less the time that it has rested


def stretched(last: Stretch, settings: CpuBurst, use: Use, limit: float, node_percent: float) -> Stretch:
    allowed, threshold = settings.cfs_quota_burst_period_seconds, settings.share_pool_threshold_percent
    direction = (use.cores > limit and last.factor > 1) - (use.cores < _RESTS_BELOW * limit)
    above, factor = min(max(last.seconds_above + direction * use.seconds, 0), max(allowed, 0)), last.factor
    if node_percent >= threshold or 0 <= allowed <= above:
        factor *= _BACK_OFF
    elif use.was_throttled and node_percent < _GROWS_BELOW * threshold:
        factor *= _GROWTH
    return Stretch(max(min(factor, settings.cfs_quota_burst_percent / 100), 1), above)


class Bursts:
    def __init__(self, meter: CpuMeter, *, kernel_has_burst: bool) -> None:
        self._meter, self._kernel_has_burst = meter, kernel_has_burst
        self._before: dict[Cgroup, Stretch] = {}
        self._latest: dict[Cgroup, Stretch] = {}
        self._node_percent = 0.0

    def start_round(self, node_percent: float) -> None:
        """That is what all but Batch pods use, as those give way."""
        self._node_percent, self._before, self._latest = node_percent, self._latest, {}

    def plan(self, pod: Cgroup, containers: list[Container], settings: CpuBurst) -> Plan:
        """The pod's own cgroup gets the sum, or it would throttle them all the same."""
        plan, bursts, extras = Plan(), 0, 0.0
        for cgroup, _ in containers if settings.policy != "none" else ():
            if (quota := Quota.of(cgroup)).runtime:
                has_burst = self._kernel_has_burst and settings.policy != "cfsQuotaBurstOnly"
                burst = has_burst * quota.runtime * min(settings.cpu_burst_percent, 100) // 100
                extra = quota.runtime * (self._factor(cgroup, quota.runtime / quota.period, settings) - 1)
                plan[cgroup], bursts, extras = _files(quota, burst, extra), bursts + burst, extras + extra
        return plan | {pod: _files(Quota.of(pod), bursts, extras)} if plan else plan

    def _factor(self, container: Cgroup, limit: float, settings: CpuBurst) -> float:
        if settings.policy == "cpuBurstOnly":
            return 1
        last, use = self._before.get(container, Stretch()), self._meter.use_of(container)
        self._latest[container] = stretched(last, settings, use, limit, self._node_percent)
        return self._latest[container].factor


def _files(quota: Quota, burst: int, extra: float) -> dict[str, str]:
    """The kernel refuses a burst above the quota. This one is within the kubelet's, so ours can end at any time."""
    if quota.runtime is None:
        return {}
    files = quota.changed_to(quota.runtime + extra)
    return files | {"cpu.max.burst": str(min(burst, quota.runtime))} if burst else files

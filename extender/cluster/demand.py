"""What a pod asks for, and what it will probably use."""

from dataclasses import dataclass
from functools import lru_cache

from extender.config import RESOURCES
from extender.kube.objects import PodSpec, Resources
from extender.kube.quantity import Quantity, amounts

# Koordinator's estimator, for CPU and memory.
_ESTIMATED_PERCENT = (85, 70)
_WHEN_UNSTATED = (250, 200 * 2**20)

_Listed = tuple[tuple[str, Quantity], ...]
_Stated = tuple[_Listed, _Listed]  # requests and limits


@dataclass(frozen=True, slots=True)
class Demand:
    requests: dict[str, int]  # as kube-scheduler totals them, with "pods": 1
    limits: dict[str, int]
    estimate: tuple[float, float]  # its load until readings cover it
    assumed: tuple[float, float]  # its load on a node that has no readings

    @property
    def qos_rank(self) -> int:
        """BestEffort, Burstable, Guaranteed."""
        if not any(self.requests.get(resource) for resource in RESOURCES):
            return 0
        return 1 + all(0 < self.requests.get(name, 0) == self.limits.get(name) for name in RESOURCES)


def demand_of(spec: PodSpec) -> Demand:
    def stated(resources: Resources) -> _Stated:
        return tuple(resources.requests.items()), tuple(resources.limits.items())

    return _demand(
        tuple([stated(one.resources) for one in spec.containers or ()]),
        tuple([(stated(one.resources), one.restart_policy == "Always") for one in spec.init_containers]),
        stated(spec.resources) if spec.resources else ((), ()),
        tuple(spec.overhead.items()),
    )


def _add(total: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    return total | {resource: total.get(resource, 0) + amount for resource, amount in more.items()}


@lru_cache(maxsize=8192)  # replicas share one Demand, which saves both time and memory
def _demand(
    containers: tuple[_Stated, ...],
    init_containers: tuple[tuple[_Stated, bool], ...],
    whole_pod: _Stated,
    overhead: _Listed,
) -> Demand:
    def total(side: str) -> dict[str, int]:
        def read(stated: _Stated, key: str) -> dict[str, int]:
            limits = amounts(dict(stated[1]), f"spec.{key}resources.limits")
            if side == "limits":
                return limits
            # The API server copies a limit to a missing request; a manifest has not been through it.
            return limits | amounts(dict(stated[0]), f"spec.{key}resources.requests")

        running: dict[str, int] = {}
        peak: dict[str, int] = {}
        for index, (stated, is_sidecar) in enumerate(init_containers):
            starting = _add(running, read(stated, f"initContainers[{index}]."))
            peak |= {resource: max(amount, peak.get(resource, 0)) for resource, amount in starting.items()}
            running = starting if is_sidecar else running
        for index, stated in enumerate(containers):
            running = _add(running, read(stated, f"containers[{index}]."))
        running |= {resource: max(amount, running.get(resource, 0)) for resource, amount in peak.items()}
        return running | read(whole_pod, "")

    requests = _add(total("requests"), amounts(dict(overhead), "spec.overhead"))
    limits = total("limits")

    def estimate(index: int) -> float:
        limit = limits.get(RESOURCES[index], 0)
        stated = max(requests.get(RESOURCES[index], 0), limit)
        scaled = (stated * _ESTIMATED_PERCENT[index] + 50) // 100
        return float(min(scaled, limit or scaled) if stated else _WHEN_UNSTATED[index])

    cpu, memory = (float(requests.get(name) or _WHEN_UNSTATED[index]) for index, name in enumerate(RESOURCES))
    return Demand(requests | {"pods": 1}, limits, (estimate(0), estimate(1)), (cpu, memory))

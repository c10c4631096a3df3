"""What a pod asks for, as kube-scheduler totals it, and what it will probably use."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from extender.kube import objects
from extender.kube.koordinator import BATCH_RESOURCES
from extender.kube.quantity import Quantity, amounts
from extender.state.config import RESOURCES

Load = tuple[float, float]  # CPU in millicores, memory in bytes

# Overcommitted CPU and memory, which Koordinator and ACK sell under other names, in the same units.
SPARE_RESOURCES = {
    str(name): (BATCH_RESOURCES[name], f"kubernetes.io/mid-{name}", f"alibabacloud.com/reclaimed-{name}")
    for name in RESOURCES
}
# Koordinator's estimator.
_ESTIMATED_PERCENT = {"cpu": 85, "memory": 70}
WHEN_UNSTATED = {"cpu": 250, "memory": 200 * 2**20}
_MOST = 2**50  # beyond any node, yet small enough to be added to a float and taken off again exactly

_Amounts = dict[str, int]
_Listed = tuple[tuple[str, Quantity], ...]
_Stated = tuple[tuple[_Listed, ...], _Listed]  # lists of requests, of which the largest count, and the limits


@dataclass(frozen=True, slots=True)
class PodResources:
    requests: _Amounts  # with "pods": 1
    limits: _Amounts
    extended: _Amounts  # the requests for resources that a device plugin or an operator advertises
    estimate: Load  # its load until readings cover it, if nothing is known of its workload
    assumed: Load  # its load on a node that has no readings
    batch: Load  # its requests for Batch resources

    @property
    def qos_rank(self) -> int:
        """BestEffort, Burstable, Guaranteed."""
        if not any(self.requests.get(resource) for resource in RESOURCES):
            return 0
        return 1 + all(0 < self.requests.get(name, 0) == self.limits.get(name) for name in RESOURCES)


def is_extended(resource: str) -> bool:
    is_spare = any(resource in names for names in SPARE_RESOURCES.values())
    return "/" in resource and "kubernetes.io/" not in resource and not is_spare


def resources_of(spec: objects.PodSpec, status: objects.PodStatus) -> PodResources:
    statuses = status.container_statuses + status.init_container_statuses
    held = {one.name: one for one in statuses if one.resources} if statuses else {}
    is_infeasible = bool(held) and objects.condition(status.conditions, "PodResizePending").reason == "Infeasible"

    def stated(container: objects.Container, is_resizable: bool) -> _Stated:
        requests, limits = tuple(container.resources.requests.items()), tuple(container.resources.limits.items())
        running = held.get(container.name) if is_resizable else None
        if running is None or running.resources is None:
            return (requests,), limits
        # During a resize it holds the most of what it has and what it wants, unless it can never have that.
        has = tuple(running.resources.requests.items()), tuple(running.allocated_resources.items())
        return (has, tuple(running.resources.limits.items())) if is_infeasible else ((requests, *has), limits)

    whole = spec.resources
    return _resources(
        tuple([stated(one, True) for one in spec.containers or ()]),
        tuple([(stated(one, one.is_sidecar), one.is_sidecar) for one in spec.init_containers]),
        (tuple(whole.requests.items()), tuple(whole.limits.items())) if whole else ((), ()),
        tuple(spec.overhead.items()),
    )


def _read(listed: _Listed, key: str) -> _Amounts:
    return {resource: min(amount, _MOST) for resource, amount in amounts(dict(listed), f"spec.{key}").items()}


def _sum(one: _Amounts, other: _Amounts) -> _Amounts:
    return one | {resource: one.get(resource, 0) + amount for resource, amount in other.items()}


def _largest(lists: Iterable[_Amounts]) -> _Amounts:
    largest: _Amounts = {}
    for one in lists:
        largest |= {resource: max(amount, largest.get(resource, 0)) for resource, amount in one.items()}
    return largest


def _peak(containers: list[_Amounts], init_containers: list[_Amounts], are_sidecars: list[bool]) -> _Amounts:
    """Init containers run one at a time, each beside the sidecars before it."""
    running: _Amounts = {}
    stages = []
    for one, is_sidecar in zip(init_containers, are_sidecars, strict=True):
        stages.append(_sum(running, one))
        running = stages[-1] if is_sidecar else running
    for one in containers:
        running = _sum(running, one)
    return _largest([running, *stages])


def _requests_and_limits(group: Iterable[_Stated], key: str) -> tuple[list[_Amounts], list[_Amounts]]:
    requests, limits = [], []
    for index, (requested, limited) in enumerate(group):
        place = f"{key}[{index}].resources"
        limits.append(_read(limited, f"{place}.limits"))
        # The API server copies a limit to a missing request; a manifest has not been through it.
        requests.append(limits[-1] | _largest(_read(one, f"{place}.requests") for one in requested))
    return requests, limits


@lru_cache(maxsize=8192)  # replicas share one result, which saves both time and memory
def _resources(
    containers: tuple[_Stated, ...],
    init_containers: tuple[tuple[_Stated, bool], ...],
    whole_pod: tuple[_Listed, _Listed],
    overhead: _Listed,
) -> PodResources:
    main = _requests_and_limits(containers, "containers")
    init = _requests_and_limits((stated for stated, _ in init_containers), "initContainers")
    are_sidecars = [is_sidecar for _, is_sidecar in init_containers]
    pod_limits = _read(whole_pod[1], "resources.limits")
    requests = pod_limits | _peak(main[0], init[0], are_sidecars) | _read(whole_pod[0], "resources.requests")
    requests = _sum(requests, _read(overhead, "overhead"))
    limits = _peak(main[1], init[1], are_sidecars) | pod_limits
    cpu, memory = ((_real(requests, name), _real(limits, name)) for name in RESOURCES)
    return PodResources(
        requests | {"pods": 1},
        limits,
        {resource: amount for resource, amount in requests.items() if amount and is_extended(resource)},
        (_estimate("cpu", *cpu), _estimate("memory", *memory)),
        (float(cpu[0] or WHEN_UNSTATED["cpu"]), float(memory[0] or WHEN_UNSTATED["memory"])),
        (requests.get(BATCH_RESOURCES["cpu"], 0), requests.get(BATCH_RESOURCES["memory"], 0)),
    )


def _real(listed: _Amounts, resource: str) -> int:
    return listed.get(resource, 0) + sum(listed.get(name, 0) for name in SPARE_RESOURCES[resource])


def _estimate(resource: str, request: int, limit: int) -> float:
    if 0 < limit < request:  # the limit of a sidecar, say, which does not bound the pod
        return float(request)
    stated = max(request, limit)
    return float((stated * _ESTIMATED_PERCENT[resource] + 50) // 100 if stated else WHEN_UNSTATED[resource])

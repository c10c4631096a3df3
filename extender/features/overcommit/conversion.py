"""Turns a pod into a Batch pod: it requests Batch resources in place of CPU and memory, and has real limits."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from extender.features.overcommit.offers import Offers
from extender.kube import objects
from extender.kube.koordinator import BATCH_RESOURCES, BEST_EFFORT, qos_class
from extender.kube.objects import Json, Resources
from extender.kube.quantity import Quantity, amount
from extender.kube.resources import LIMIT_RANGES, PRIORITY_CLASSES
from extender.runtime.handler import EventHandler, Optional, by_name, kept_in
from extender.state import Cluster, Load, Pod
from extender.state.handlers import depended_on
from extender.state.pods.resources import WHEN_UNSTATED, resources_of


class _Bounds(objects.Struct):
    type: str = ""
    min: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class _LimitRangeSpec(objects.Struct):
    limits: tuple[_Bounds, ...] = ()


class LimitRange(objects.Object):
    spec: _LimitRangeSpec = msgspec.field(default_factory=_LimitRangeSpec)


class PriorityClass(objects.Object):
    value: int = 0
    preemption_policy: str = "PreemptLowerPriority"


def _wants_batch(pod: Pod) -> bool:
    """A DaemonSet's pod must fit on a node that offers nothing."""
    is_labelled = qos_class(pod.labels, dict(pod.qos_annotations)) == BEST_EFFORT
    return (pod.is_batch or is_labelled) and bool(pod.spec.containers) and not pod.is_tied_to_its_node


def _quantity(resource: str, value: int) -> str:
    return f"{value}m" if resource == "cpu" and value else str(value)


def _sum_of(containers: tuple[objects.Container, ...], resource: str) -> int:
    return sum(amount(resource, one.resources.requests.get(resource, 0)) for one in containers)


class _Conversion(NamedTuple):
    limit_ranges: list[LimitRange]  # of the pod's namespace
    priority_class: PriorityClass | None

    def _least_request(self, resource: str, limit: int) -> int:
        """Below it, a LimitRange would refuse the pod."""
        least = [0]
        for bounds in (one for each in self.limit_ranges for one in each.spec.limits):
            thousandths = amount("cpu", bounds.max_limit_request_ratio.get(resource, 0))
            least += [amount(resource, bounds.min.get(resource, 0)), thousandths and -(-1000 * limit // thousandths)]
        return max(least)

    def _container(self, container: objects.Container) -> objects.Container:
        requests, limits = dict(container.resources.requests), dict(container.resources.limits)
        for resource, batch in BATCH_RESOURCES.items():
            own = amount(resource, requests.get(resource, limits.get(resource, 0)))
            batch_limit = amount(batch, limits.pop(batch, 0))
            if asked := amount(batch, requests.get(batch, batch_limit)) or own:
                limit = max(amount(resource, limits.get(resource, 0)) or batch_limit or WHEN_UNSTATED[resource], asked)
                if amount(resource, limits.get(resource, 0)) != limit:
                    limits[resource] = _quantity(resource, limit)
                # Explicit, or the request would become the limit.
                requests[resource] = _quantity(resource, min(self._least_request(resource, limit), own or limit))
                requests[batch] = str(asked)
        return replace(container, resources=Resources(requests, limits))

    def _whole_pod(self, stated: Resources, containers: tuple[objects.Container, ...], assumed: Load) -> Resources:
        """Only a container can request Batch resources, so the first takes what the others leave of the pod's."""
        requests, limits = dict(stated.requests), dict(stated.limits)
        for (resource, batch), total in zip(BATCH_RESOURCES.items(), map(int, assumed), strict=True):
            if resource in requests | limits:
                rest, kept = _sum_of(containers[1:], batch), _sum_of(containers, resource)
                containers[0].resources.requests[batch] = str(max(total - rest, _sum_of(containers[:1], batch)))
                limit = amount(resource, limits.setdefault(resource, _quantity(resource, total)))
                requests[resource] = _quantity(resource, min(max(kept, self._least_request(resource, limit)), limit))
        return Resources(requests, limits)

    def of(self, pod: Pod) -> objects.PodSpec:
        spec, assumed = pod.spec, pod.resources.assumed
        main, init = (tuple(map(self._container, one)) for one in (spec.containers or (), spec.init_containers))
        whole = spec.resources and self._whole_pod(spec.resources, main + init, assumed)
        for resource, batch in BATCH_RESOURCES.items():  # if it states nothing, no limit could be right
            main[0].resources.requests.setdefault(batch, str(WHEN_UNSTATED[resource]))
        spec = replace(spec, containers=main, init_containers=init, resources=whole)
        if (lower := self.priority_class) is None or spec.priority <= lower.value:
            return spec
        name, policy = lower.metadata.name, lower.preemption_policy
        return replace(spec, priority_class_name=name, priority=lower.value, preemption_policy=policy)


class Conversions:
    """What they go by. The API server would refuse a pod that named a missing class, or broke a LimitRange."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._class_name = f"{cluster.config.installation}-batch"
        self._classes: dict[str, PriorityClass] = {}
        self._limit_ranges: dict[str, LimitRange] = {}

    def handlers(self) -> list[EventHandler[Any]]:
        no_ranges = depended_on(self._cluster, LIMIT_RANGES)._replace(loss="no pod is made a Batch pod")
        of_ranges = {"optional": no_ranges, "is_saved": False}
        of_classes = {"optional": Optional("Batch pods keep their priority"), "is_saved": False, "key": by_name}
        return [
            kept_in(self._limit_ranges, LIMIT_RANGES, LimitRange, lambda one: one, **of_ranges),
            kept_in(self._classes, PRIORITY_CLASSES, PriorityClass, lambda one: one, **of_classes),
        ]

    def assume_the_charts_class(self) -> None:
        self._classes[self._class_name] = PriorityClass(objects.Metadata(self._class_name), -1000, "Never")

    def admitted(self, pod: Pod) -> Pod:
        """For the tools, which have no webhook."""
        if not (pod.pending and (spec := self.spec_for(pod))):
            return pod
        resources, pending = resources_of(spec, objects.PodStatus()), pod.pending._replace(spec=spec)
        return replace(pod, resources=resources, priority=spec.priority, pending=pending)

    def spec_for(self, pod: Pod) -> objects.PodSpec | None:
        """None for a pod that stays as it is."""
        if not (self._cluster[Offers].is_on and _wants_batch(pod)) or LIMIT_RANGES in self._cluster.unread:
            return None
        ranges = [one for one in self._limit_ranges.values() if one.namespace == pod.namespace]
        return _Conversion(ranges, self._classes.get(self._class_name)).of(pod)


def patch_between(old: objects.PodSpec, new: objects.PodSpec) -> Iterator[Json]:
    changed: dict[str, object] = {}
    places = {f"containers/{index}/": one.resources for index, one in enumerate(new.containers or ())}
    places |= {f"initContainers/{index}/": one.resources for index, one in enumerate(new.init_containers)}
    for place, resources in (places | ({"": new.resources} if new.resources else {})).items():
        changed |= {f"{place}resources/requests": resources.requests, f"{place}resources/limits": resources.limits}
    if new.priority != old.priority:  # the API server checks that all three are those of the class
        changed |= {"priorityClassName": new.priority_class_name, "priority": new.priority}
        changed |= {"preemptionPolicy": new.preemption_policy}
    return ({"op": "add", "path": f"/spec/{path}", "value": value} for path, value in changed.items())

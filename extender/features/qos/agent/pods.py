"""The pods of this node, and their cgroups."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from extender.features.qos.agent.cgroups import Cgroup
from extender.features.slo_config import AGENT_LABEL
from extender.kube import objects
from extender.kube.koordinator import BATCH_RESOURCES, BEST_EFFORT, qos_class
from extender.kube.quantity import amount


class _ContainerStatus(objects.Struct):
    name: str = ""
    container_id: str = msgspec.field(default="", name="containerID")
    resources: objects.Resources | None = None


class _Status(objects.Struct):
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class _Spec(objects.Struct):
    containers: tuple[objects.Container, ...] = ()
    init_containers: tuple[objects.Container, ...] = ()


class Container(NamedTuple):
    cgroup: Cgroup
    memory_request: int


def _cpu(resources: objects.Resources) -> list[int]:
    return [amount("cpu", stated.get("cpu", 0)) for stated in (resources.requests, resources.limits)]


class Pod(objects.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    def _containers(self) -> Iterator[tuple[objects.Container, _ContainerStatus]]:
        statuses = {one.name: one for one in self.status.init_container_statuses + self.status.container_statuses}
        for container in self.spec.init_containers + self.spec.containers:
            yield container, statuses.get(container.name, _ContainerStatus())

    @property
    def qos_class(self) -> str:
        """A pod that holds CPU as a service does is one, whatever its label."""
        requests = [container.resources.requests for container, _ in self._containers()]
        if any(name in one for one in requests for name in BATCH_RESOURCES.values()):
            return BEST_EFFORT
        labelled = qos_class(self.metadata.labels, self.metadata.annotations)
        return "" if labelled == BEST_EFFORT and any(amount("cpu", one.get("cpu", 0)) for one in requests) else labelled

    @property
    def is_resizing(self) -> bool:
        return any(has.resources and _cpu(has.resources) != _cpu(one.resources) for one, has in self._containers())

    def running_in(self, cgroup: Cgroup) -> list[Container]:
        """None of the agent's own, as no container may write the root of its cgroup namespace."""
        by_id = {} if AGENT_LABEL in self.metadata.labels else cgroup.containers()
        return [
            Container(found, amount("memory", container.resources.requests.get("memory", 0)))
            for container, status in self._containers()
            if (found := by_id.get(status.container_id.rpartition("/")[2]))
        ]

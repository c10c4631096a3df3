"""Which of a unit's labels may go on a pod. One that hides it from its owner has it replaced without end."""

import asyncio
import time
from typing import Any

import msgspec
from cachetools import TTLCache

from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import Address, Resource
from extender.kube.selectors import selects
from extender.runtime.events import Events
from extender.state import Pod, PolicyUnit
from extender.state.pods.pods import OWNERS_OF_REPLICA_SETS
from extender.state.units.policy_spec import CLASS_DEFAULTS

OWNERS = {
    "ReplicaSet": Resource("ReplicaSet", "apps/v1", "replicasets"),
    "StatefulSet": Resource("StatefulSet", "apps/v1", "statefulsets"),
    "ReplicationController": Resource("ReplicationController", "v1", "replicationcontrollers"),
    "Job": Resource("Job", "batch/v1", "jobs"),
}


class _OwnerSpec(objects.Struct):
    selector: dict[str, Any] = {}


class _Owner(objects.Struct):
    spec: _OwnerSpec = msgspec.field(default_factory=_OwnerSpec)


def _address_of_owner(pod: Pod) -> Address | None:
    assert pod.workload
    namespace, kind, name = pod.workload
    if kind in OWNERS_OF_REPLICA_SETS.values():
        return OWNERS["ReplicaSet"].at(namespace, f"{name}-{pod.revision}")
    return OWNERS[kind].at(namespace, name) if kind in OWNERS else None


class UnitLabels:
    def __init__(self, client: Client, events: Events) -> None:
        self._client = client
        self._events = events
        self._reads: TTLCache[Address, asyncio.Task[objects.LabelSelector | None]] = TTLCache(4096, 60)

    async def allowed(self, pod: Pod, unit: PolicyUnit) -> dict[str, str]:
        """Raises ApiError."""
        labels = unit.spec.labels
        new = [key for key, value in labels.items() if pod.labels.get(key) != value]
        if not (new and pod.workload):
            return labels
        owner = f"{pod.workload.kind} {pod.workload.name}"
        if selector := await self._selector_of(pod):
            unsafe = [key for key in new if not selects(selector, {**pod.labels, key: labels[key]})]
            cause = f"it would take the pod out of the selector of {owner}"
        else:
            unsafe = [key for key in new if key in pod.labels and key not in CLASS_DEFAULTS]
            cause = f"the pod has a value of its own, and the selector of {owner} cannot be read"
        if unsafe:
            self.complain(pod, unit, f"{', '.join(unsafe)} is not written, as {cause}")
        return {key: value for key, value in labels.items() if key not in unsafe}

    def complain(self, pod: Pod, unit: PolicyUnit, error: str) -> None:
        """To the owners of both the pod and the policy."""
        complaint = f"units[{unit.position}].podLabels: {error}"
        unit.policy.complaint = complaint, time.time()
        self._events.record(pod, "Warning", "LabelsWithheld", f"{unit.policy.title}: {complaint}")

    async def _selector_of(self, pod: Pod) -> objects.LabelSelector | None:
        """Its owner's. None if we may not read the owner, or do not know its kind. Raises ApiError."""
        if (address := _address_of_owner(pod)) is None:
            return None
        if (read := self._reads.get(address)) is None:  # one for all the replicas of a burst
            read = self._reads[address] = asyncio.create_task(self._read(address))
        return await asyncio.shield(read)

    async def _read(self, address: Address) -> objects.LabelSelector | None:
        try:
            selector = (await self._client.get(address, _Owner)).spec.selector
        except ApiError as error:
            if error.status in (403, 404):
                return None
            self._reads.pop(address, None)
            raise
        is_flat = address.resource.kind == "ReplicationController"
        return objects.LabelSelector(selector) if is_flat else msgspec.convert(selector, objects.LabelSelector)

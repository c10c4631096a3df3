"""The selector by which a pod's controller knows it, read when a label is about to be written."""

import asyncio
from typing import Any

import msgspec
from cachetools import TTLCache

from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import Address, Resource
from extender.state.pods.pods import OWNERS_OF_REPLICA_SETS, Pod

_REPLICA_SETS = Resource("ReplicaSet", "apps/v1", "replicasets")
OWNERS = {
    resource.kind: resource
    for resource in (
        _REPLICA_SETS,
        Resource("StatefulSet", "apps/v1", "statefulsets"),
        Resource("ReplicationController", "v1", "replicationcontrollers"),
        Resource("Job", "batch/v1", "jobs"),
    )
}


class _OwnerSpec(objects.Struct):
    selector: dict[str, Any] = {}


class _Owner(objects.Struct):
    spec: _OwnerSpec = msgspec.field(default_factory=_OwnerSpec)


def _address_of_owner(pod: Pod) -> Address | None:
    assert pod.workload
    namespace, kind, name = pod.workload
    if kind in OWNERS_OF_REPLICA_SETS.values():
        return _REPLICA_SETS.at(namespace, f"{name}-{pod.revision}")
    return OWNERS[kind].at(namespace, name) if kind in OWNERS else None


class Owners:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._reads: TTLCache[Address, asyncio.Task[objects.LabelSelector | None]] = TTLCache(4096, 60)

    async def selector_of(self, pod: Pod) -> objects.LabelSelector | None:
        """None if we may not read the owner, or do not know its kind. Raises ApiError."""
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

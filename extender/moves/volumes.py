"""The volumes behind a pod's PVCs, fetched when they are asked about, and the feeds of where new ones can be made."""

from collections.abc import Iterable
from typing import Any

from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import STORAGE_CAPACITIES, STORAGE_CLASSES, VOLUMES
from extender.runtime.feed import Feed, Optional
from extender.state.volumes.pvcs import Pvcs
from extender.state.volumes.storage import Storage


async def volumes_of(
    client: Client, known: Pvcs, namespace: str, spec: objects.PodSpec
) -> dict[str, objects.PersistentVolume]:
    return await volumes_behind(client, known, namespace, spec.pvc_names)


async def volumes_behind(
    client: Client, known: Pvcs, namespace: str, pvcs: Iterable[str]
) -> dict[str, objects.PersistentVolume]:
    """By the name of the PVC. One that is unbound, or whose volume we may not read, is left out. Raises ApiError."""
    found = {}
    for pvc in pvcs:
        if name := known.volume_names.get(f"{namespace}/{pvc}"):
            try:
                found[pvc] = await client.get(VOLUMES.at(name=name), objects.PersistentVolume)
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
    return found


def storage_feeds(storage: Storage) -> list[Feed[Any]]:
    return [
        Feed(
            STORAGE_CLASSES,
            objects.StorageClass,
            storage.set_class,
            lambda name, _: storage.classes.pop(name, None),
            storage.classes.keys,
            key=lambda one: one.metadata.name,
            optional=Optional("a pod whose volume is still to be made gets no stand-in"),
        ),
        Feed(
            STORAGE_CAPACITIES,
            objects.StorageCapacity,
            storage.set_capacity,
            lambda key, _: storage.capacities.pop(key, None),
            storage.capacities.keys,
            optional=Optional("a pod that waits for disk space may get no stand-in"),
        ),
    ]

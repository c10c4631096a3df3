"""Where volumes can be made: StorageClasses, and the capacity that their drivers report."""

from typing import Any, NamedTuple

from extender.kube import objects
from extender.kube.quantity import amount
from extender.kube.resources import STORAGE_CAPACITIES, STORAGE_CLASSES
from extender.runtime.handler import EventHandler, Optional


class Capacity(NamedTuple):
    storage_class: str
    topology: objects.LabelSelector | None  # None if no node can reach it
    largest: int  # the bytes of the largest volume that it has room for


class Storage:
    def __init__(self) -> None:
        self.classes: dict[str, objects.StorageClass] = {}
        self.capacities: dict[str, Capacity] = {}

    def set_class(self, source: objects.StorageClass, _now: float) -> None:
        self.classes[source.metadata.name] = source

    def set_capacity(self, source: objects.StorageCapacity, _now: float) -> None:
        """Raises ValueError."""
        largest = source.capacity if source.maximum_volume_size is None else source.maximum_volume_size
        self.capacities[source.key] = Capacity(
            source.storage_class_name, source.node_topology, amount("capacity", largest)
        )


def storage_handlers(storage: Storage) -> list[EventHandler[Any]]:
    return [
        EventHandler(
            STORAGE_CLASSES,
            objects.StorageClass,
            storage.set_class,
            lambda name, _: storage.classes.pop(name, None),
            storage.classes.keys,
            key=lambda one: one.metadata.name,
            optional=Optional("a pod whose volume is still to be made gets no stand-in"),
        ),
        EventHandler(
            STORAGE_CAPACITIES,
            objects.StorageCapacity,
            storage.set_capacity,
            lambda key, _: storage.capacities.pop(key, None),
            storage.capacities.keys,
            optional=Optional("a pod that waits for disk space may get no stand-in"),
        ),
    ]

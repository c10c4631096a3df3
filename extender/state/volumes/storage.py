"""Where volumes can be made: StorageClasses, and the capacity that their drivers report."""

from typing import NamedTuple

from extender.kube import objects
from extender.kube.quantity import amount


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

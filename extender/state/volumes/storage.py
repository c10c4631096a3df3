"""Where volumes can be made: StorageClasses, and the capacity that their drivers report."""

from typing import NamedTuple

from extender.kube import objects
from extender.kube.quantity import amount


class Capacity(NamedTuple):
    storage_class: str
    topology: objects.LabelSelector | None  # None if no node can reach it
    largest: int  # the bytes of the largest volume that it has room for


def capacity_of(source: objects.StorageCapacity) -> Capacity:
    """Raises ValueError."""
    largest = source.capacity if source.maximum_volume_size is None else source.maximum_volume_size
    return Capacity(source.storage_class_name, source.node_topology, amount("capacity", largest))


class Storage:
    def __init__(self) -> None:
        self.classes: dict[str, objects.StorageClass] = {}
        self.capacities: dict[str, Capacity] = {}

"""Each PVC's volume, or the node for which one is being made: kube-scheduler writes that on the PVC, and then waits."""

from contextlib import suppress
from typing import NamedTuple

from extender.kube import objects
from extender.kube.quantity import amount
from extender.state.nodes.nodes import ZONE_LABEL
from extender.state.pods.pods import Pod

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_TOPOLOGY_LABELS = {  # on volumes from before node affinity, with the node label that each stands for
    ZONE_LABEL: ZONE_LABEL,
    "failure-domain.beta.kubernetes.io/zone": ZONE_LABEL,
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}


def reach_of(volume: objects.PersistentVolume) -> list[objects.NodeSelector]:
    """A node that can use the volume meets them all."""
    labels, affinity = volume.metadata.labels, volume.spec.node_affinity.required
    places = tuple(
        objects.Requirement(on_node, "In", tuple(labels[key].split("__")))
        for key, on_node in _TOPOLOGY_LABELS.items()
        if key in labels
    )
    by_labels = [objects.NodeSelector((objects.NodeSelectorTerm(places),))] if places else []
    return [affinity, *by_labels] if affinity else by_labels


def pvcs_of(pod: Pod) -> list[str]:
    """Their names, with those that are made for its ephemeral volumes."""
    ephemeral = (f"{pod.name}-{volume.name}" for volume in pod.spec.volumes if volume.ephemeral is not None)
    return [*pod.spec.pvc_names, *ephemeral]


class Order(NamedTuple):
    """What a PVC asks its StorageClass for."""

    storage_class: str
    size: int
    node: str  # once kube-scheduler has chosen one


def _order_of(pvc: objects.PersistentVolumeClaim) -> Order:
    size = 0
    with suppress(ValueError):  # only in a file, and then no capacity is too small
        size = amount("storage", pvc.spec.resources.requests.get("storage", 0)) if pvc.spec.resources else 0
    return Order(pvc.spec.storage_class_name or "", size, pvc.metadata.annotations.get(SELECTED_NODE, ""))


class Pvcs:
    def __init__(self) -> None:
        self._nodes: dict[str, str] = {}  # by PVC
        self.volume_names: dict[str, str] = {}
        self.orders: dict[str, Order] = {}
        self.reachable_anywhere: set[str] = set()  # as a feature knows, such as a dataset's

    def set_pvc(self, pvc: objects.PersistentVolumeClaim) -> bool:
        """Returns whether it names a node that it did not name before."""
        annotations, before = pvc.metadata.annotations, self._nodes.pop(pvc.key, "")
        self.volume_names[pvc.key], self.orders[pvc.key] = pvc.spec.volume_name, _order_of(pvc)
        if not (node := annotations.get(SELECTED_NODE)) or _BIND_COMPLETED in annotations:
            return False
        self._nodes[pvc.key] = node
        return node != before

    def remove_pvc(self, key: str) -> None:
        self._nodes.pop(key, None)
        self.volume_names.pop(key, None)
        self.orders.pop(key, None)
        self.reachable_anywhere.discard(key)

    def node_of(self, pod: Pod) -> str:
        for name in pvcs_of(pod) if self._nodes else ():
            if node := self._nodes.get(f"{pod.namespace}/{name}"):
                return node
        return ""

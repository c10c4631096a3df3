"""Fluid Datasets, and the PVCs that lead to them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from extender.kube import objects
from extender.state import Cluster

WORKER_PREFIX = "fluid.io/s-"
FUSE_PREFIX = "fluid.io/f-"
REFERENCE_SCHEME = "dataset://"
_MANAGED_BY = "fluid.io/managed-by"
_LONGEST_LABEL = 62  # beyond this, Fluid puts the Dataset's UID in place of its name


def requires_a_cache(labels: Mapping[str, str]) -> bool:
    return any(value == "required" and key.startswith("fluid.io/dataset.") for key, value in labels.items())


def pvc_of(dataset: objects.Dataset) -> objects.PersistentVolumeClaim | None:
    """Fluid makes it once a runtime is bound to the Dataset."""
    name = dataset.metadata.name
    metadata = objects.Metadata(name, dataset.namespace, labels={_MANAGED_BY: name})
    return None if dataset.status.phase == "NotBound" else objects.PersistentVolumeClaim(metadata)


class Dataset(NamedTuple):
    key: str
    suffix: str  # what follows the prefix in its node labels
    affinity: objects.NodeSelector | None


class _Link(NamedTuple):
    name: str  # of the Dataset in the PVC's own namespace
    physical: str | None  # key of the Dataset that it refers to
    suffix: str | None


class _Known(NamedTuple):
    uid: str
    physical: str | None
    affinity: objects.NodeSelector | None


def known_of(dataset: objects.Dataset) -> _Known:
    points = (mount.mount_point for mount in dataset.spec.mounts)
    reference = next((point for point in points if point.startswith(REFERENCE_SCHEME)), None)
    physical = reference and "/".join(reference.removeprefix(REFERENCE_SCHEME).split("/")[:2])
    return _Known(dataset.metadata.uid, physical, dataset.spec.node_affinity.required)


class Datasets:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.holds_cache = np.zeros(cluster.rows.capacity, np.bool_)  # by row
        self.pvcs: dict[str, _Link | None] = {}  # None for a PVC that is not Fluid's
        self.known: dict[str, _Known] = {}
        cluster.rows.keep(self)
        cluster.node_set.subscribe(self._set_node)
        cluster.pvc_set.subscribe(self._set_pvc)
        cluster.pvc_removed.subscribe(lambda key: self.pvcs.pop(key, None))

    def _set_node(self, node: objects.Node, _now: float, _errors: list[str]) -> None:
        has_label = any(key.startswith((WORKER_PREFIX, "fluid.io/dataset-num")) for key in node.metadata.labels)
        self.holds_cache[self._cluster.rows.row_of[node.metadata.name]] = has_label

    def _set_pvc(self, pvc: objects.PersistentVolumeClaim) -> None:
        labels = pvc.metadata.labels
        suffix = next((key.removeprefix(WORKER_PREFIX) for key in labels if key.startswith(WORKER_PREFIX)), None)
        manager = labels.get(_MANAGED_BY) or labels.get("fluid.io/wrapped-by")
        referred = labels.get("fluid.io/dataset.referring-name")
        physical = referred and f"{labels.get('fluid.io/dataset.referring-namespace', pvc.namespace)}/{referred}"
        is_fluids = suffix or manager or physical
        self.pvcs[pvc.key] = _Link(manager or pvc.metadata.name, physical, suffix) if is_fluids else None
        anywhere = self._cluster.pvcs.reachable_anywhere
        (anywhere.add if is_fluids else anywhere.discard)(pvc.key)

    def name_behind(self, namespace: str, pvc_name: str) -> str:
        link = self.pvcs.get(f"{namespace}/{pvc_name}")
        return link.name if link else pvc_name

    def behind(self, namespace: str, pvc_name: str) -> Dataset | None:
        """The dataset whose workers hold the PVC's data."""
        link = self.pvcs.get(f"{namespace}/{pvc_name}")
        if link is None:
            return None
        own_key = f"{namespace}/{link.name}"
        own = self.known.get(own_key)
        key = link.physical or (own and own.physical) or own_key
        known = self.known.get(key)
        suffix = key.replace("/", "-")
        if len(WORKER_PREFIX + suffix) > _LONGEST_LABEL:
            suffix = (known and known.uid) or (link.suffix if key == own_key else None) or suffix
        return Dataset(key, suffix, known.affinity if known else None)

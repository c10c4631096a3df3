"""What a pod's volumes ask of a node. A stand-in has no volume, so it says this as node affinity."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np

from extender.base.jit import Mask
from extender.features.autoscaling.scale_up.obstacles import MOST_TERMS, Inexpressible, NotYet
from extender.kube import objects
from extender.kube.objects import NodeSelector, NodeSelectorTerm, Requirement
from extender.scheduling import fit
from extender.state import HOSTNAME_LABEL, Cluster, Pod
from extender.state.volumes.pvcs import Order, pvcs_of, reach_of

Volumes = Mapping[str, objects.PersistentVolume]  # by PVC name

_STATIC = "kubernetes.io/no-provisioner"


class Disks:
    """Raises Inexpressible."""

    def __init__(self, cluster: Cluster, pod: Pod, volumes: Volumes) -> None:
        self._cluster = cluster
        self._pod = pod
        self.selectors = [one for volume in volumes.values() for one in reach_of(volume)]  # a node must meet them all
        self._is_short = np.zeros_like(cluster.nodes.present)
        pvcs = cluster.pvcs
        for name in pvcs_of(pod):
            key = f"{pod.namespace}/{name}"
            if (volume_name := pvcs.volume_names.get(key)) == "":
                self._order(name, pvcs.orders[key])
            elif name not in volumes and (volume_name or name in pod.spec.pvc_names):
                raise NotYet(f"PVC {name} or its volume cannot be read")

    def usable(self) -> Mask:
        """The nodes on which the pod can have its volumes, for all we know."""
        return reduce(np.logical_and, map(self._cluster.nodes.selected_by, self.selectors), ~self._is_short)

    def _order(self, pvc: str, order: Order) -> None:
        if order.node:
            raise NotYet(f"the volume for PVC {pvc} is being made for node {order.node}")
        if (source := self._cluster.storage.classes.get(order.storage_class)) is None:
            raise NotYet(f"PVC {pvc} has no StorageClass that can be read")
        if source.provisioner == _STATIC:
            raise Inexpressible(f"StorageClass {order.storage_class} makes no volumes")
        if allowed := [term.match_label_expressions for term in source.allowed_topologies]:
            terms = (tuple(Requirement(one.key, "In", one.values) for one in term) for term in allowed)
            self.selectors.append(NodeSelector(tuple(map(NodeSelectorTerm, terms))))
        if avoided := tuple(self._avoiding(order)):
            self.selectors.append(NodeSelector((NodeSelectorTerm(avoided),)))

    def _short_places(self, order: Order) -> dict[str, set[str]]:
        """By label, the values at which the driver reports too little. Of several labels, the narrowest counts."""
        reports = self._cluster.storage.capacities.values()
        places = [
            (one.topology.match_labels, one.largest >= order.size)
            for one in reports
            if one.storage_class == order.storage_class and one.topology and one.topology.match_labels
        ]
        ample = {pair for labels, is_ample in places if is_ample for pair in labels.items()}
        variety = Counter(key for key, _ in {pair for labels, _ in places for pair in labels.items()})
        short = defaultdict[str, set[str]](set)
        for labels, _ in places:
            if keys := [key for key, value in labels.items() if (key, value) not in ample]:
                key = max(keys, key=lambda key: (variety[key], key != HOSTNAME_LABEL))
                short[key].add(labels[key])
        return short

    def _avoiding(self, order: Order) -> Iterator[Requirement]:
        nodes, orders = self._cluster.nodes, self._cluster.pvcs.orders.values()
        for key, short in self._short_places(order).items():
            self._is_short |= nodes.labels.meeting(Requirement(key, "In", tuple(short)))
            if key == HOSTNAME_LABEL:  # Karpenter ignores a pod that names it
                continue
            # A node that is short before it has made any volume is not avoided: the next one would be the same.
            in_use = {nodes.row_of.get(one.node) for one in orders if one.storage_class == order.storage_class}
            value_on = nodes.labels.values.get(key, {})
            tempting = {value_on.get(row) for row in fit.feasible_rows(self._cluster, self._pod) if row in in_use}
            sharing = Counter(value_on.values())
            if values := sorted(value for value in short if sharing[value] != 1 or value in tempting):
                yield Requirement(key, "NotIn", tuple(values[:MOST_TERMS]))

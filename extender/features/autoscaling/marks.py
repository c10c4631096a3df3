"""Our marks on nodes, by row."""

import msgspec
import numpy as np

from extender.kube import objects
from extender.kube.objects import PodSpec
from extender.state import UNKNOWN, Cluster

KEPT_BY = "scheduler-extender/kept-by"
# Cluster Autoscaler leaves a taint with this prefix off the template for new nodes. Its value names the installation.
IP_TAINT = objects.Taint("status-taint.cluster-autoscaler.kubernetes.io/no-pod-ip", effect="NoSchedule")
IP_TOLERATION = objects.Toleration(IP_TAINT.key, "Exists", effect=IP_TAINT.effect)


def past_ip_taint(spec: PodSpec) -> PodSpec:
    return msgspec.structs.replace(spec, tolerations=(*spec.tolerations, IP_TOLERATION))


class NodeMarks:
    def __init__(self, cluster: Cluster) -> None:
        self._row_of, self._installation = cluster.rows.row_of, cluster.config.installation
        self.own_taint = msgspec.structs.replace(IP_TAINT, value=self._installation)
        self.tainted = np.zeros(cluster.rows.capacity, np.bool_)  # by this installation
        self.kept = np.zeros(cluster.rows.capacity, np.bool_)  # from being scaled down, likewise
        self.unneeded = np.zeros(cluster.rows.capacity, np.bool_)  # as the leader's last simulation found
        cluster.rows.keep(self)
        cluster.node_set.subscribe(self._set_node)
        cluster.node_removed.subscribe(self._remove_node)

    def _set_node(self, node: objects.Node, _now: float, _errors: list[str]) -> None:
        row = self._row_of[node.metadata.name]
        self.tainted[row] = self.own_taint in node.spec.taints
        self.kept[row] = node.metadata.annotations.get(KEPT_BY) == self._installation

    def _remove_node(self, name: str) -> None:
        row = self._row_of.get(name, UNKNOWN)
        self.tainted[row] = self.kept[row] = False

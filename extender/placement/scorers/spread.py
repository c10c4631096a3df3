"""A workload's replicas spread over zones and nodes, weighed as in kube-scheduler's default spreading."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.cluster.nodes import ZONE_LABEL
from extender.jit import Floats, Ints, kernel, unsigned
from extender.placement.view import View


@kernel
def _crowding(rows: Ints, peers: Ints, zones: Ints, counts_nodes: bool, costs: Floats) -> None:
    in_zone = np.zeros(zones.max() + 1, np.int64)
    for every in range(len(peers)):
        if peers[every]:
            in_zone[zones[every]] += peers[every]
    is_offered = np.zeros(len(in_zone), np.bool_)
    for offered in rows:
        is_offered[unsigned(zones[unsigned(offered)])] = True
    # Zones are kept even as long as each has a node to spare. A zone of one node does not get a full share.
    zone_weight, node_weight = np.log(is_offered.sum() + 2), np.log(len(rows) + 2) * counts_nodes
    for index in range(len(rows)):
        row = unsigned(rows[index])
        costs[index] = zone_weight * in_zone[unsigned(zones[row])] + node_weight * peers[row]


class ReplicaSpread(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "spread"
    follows_claims: ClassVar[bool] = True

    counts_nodes: bool  # packing keeps replicas apart only where that opens no node

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls(view.cluster.config.load.strategy == "spread") if view.pod.peers else None

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        _crowding(rows, view.peers_by_row(), view.cluster.nodes.labels.codes(ZONE_LABEL), self.counts_nodes, costs)

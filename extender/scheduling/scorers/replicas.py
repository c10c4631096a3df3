"""Among nodes that the sum leaves equal, replicas go where the fewest of them are, by zone and node."""

import math
from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Scorer
from extender.state import ZONE_LABEL, UsageConfig


@kernel
def _crowding(rows: Ints, peers: Ints, zones: Ints, zone_count: int, counts_nodes: bool, costs: Floats) -> None:
    in_zone, offered_in = np.zeros(zone_count, np.int64), np.zeros(zone_count, np.int64)
    for every in range(len(peers)):
        if peers[every]:
            in_zone[zones[every]] += peers[every]
    zones_offered = 0
    for offered in rows:
        zone = unsigned(zones[unsigned(offered)])
        zones_offered += offered_in[zone] == 0
        offered_in[zone] += 1
    # Zones are kept even as long as each has a node to spare. A zone of one node does not get a full share.
    zone_weight, node_weight = math.log(zones_offered + 2), math.log(len(rows) + 2) * counts_nodes
    for index in range(len(rows)):
        row = unsigned(rows[index])
        costs[index] = zone_weight * in_zone[unsigned(zones[row])] + node_weight * peers[row]


class ReplicaSpread(Scorer, frozen=True):
    name = "spread"

    counts_nodes: bool  # packing keeps replicas apart only where that opens no node

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls(context.cluster.config[UsageConfig].strategy == "spread") if context.pod.peers else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        zones = context.cluster.nodes.labels.codes(ZONE_LABEL)
        _crowding(rows, context.peers_by_row(), zones, int(zones.max()) + 1, self.counts_nodes, costs)

"""Which nodes are worth emptying, as an autoscaler would then remove them, and where their pods may go."""

from collections.abc import Hashable

import numpy as np

from extender.base.jit import FloatTable, Mask
from extender.features.load.config import LoadConfig
from extender.kube import objects
from extender.moves.opt_outs import is_kept_by_its_user
from extender.scheduling import WhatIf
from extender.state import LIKELY, RESOURCES, UNKNOWN, ZONE_LABEL, Cluster, UsageConfig

_DELETION_CANDIDATE = "PreferNoSchedule DeletionCandidateOfClusterAutoscaler"
_FILLED_TO = 0.9  # of the target for CPU: the rest is for rollouts, which would open the node again
_MOVABLE_SHARE = 0.5  # of a node's load, at the least; the rest may be its DaemonSets' and its own
_POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "cloud.google.com/gke-nodepool",
    "alibabacloud.com/nodepool-id",
    ZONE_LABEL,
)


class KeptByUsers:
    """The nodes that their annotations keep from being scaled down."""

    def __init__(self, cluster: Cluster) -> None:
        self._row_of = cluster.rows.row_of
        self.rows = np.zeros(cluster.rows.capacity, np.bool_)
        cluster.rows.keep(self)
        cluster.node_set.subscribe(self._set_node)

    def _set_node(self, node: objects.Node, _now: float, _errors: list[str]) -> None:
        self.rows[self._row_of[node.metadata.name]] = is_kept_by_its_user(node)


def pool_of(cluster: Cluster, row: int) -> Hashable:
    node = cluster.nodes.details[row]
    barring = frozenset(taint for taint in node.taints if taint.startswith("NoSchedule"))
    return *map(node.labels.get, _POOL_LABELS), int(cluster.nodes.allocatable["cpu"][row]), barring


def left_to_others(cluster: Cluster) -> Mask:
    """The nodes that are drained, or that an autoscaler has marked for that, and those that are no machines."""
    nodes = cluster.nodes
    return nodes.departing() | nodes.taints.having(_DELETION_CANDIDATE) | nodes.virtual


def objections(cluster: Cluster, now: float) -> dict[str, Mask]:
    """Why a node is not emptied, whatever its pods."""
    nodes, usage = cluster.nodes, cluster.usage
    return {
        "it is being drained, or an autoscaler is about to remove it": left_to_others(cluster),
        "an annotation keeps it from being scaled down": cluster[KeptByUsers].rows,
        "it has no fresh reading": ~usage.fresh(now),
        "it has only just been added": nodes.created > now - 2 * cluster.config[UsageConfig].window,
    }


def objection_to(cluster: Cluster, name: str, now: float) -> str | None:
    row = cluster.nodes.row_of.get(name, UNKNOWN)
    return next((why for why, rows in objections(cluster, now).items() if rows[row]), None)


def use_of(plan: WhatIf) -> FloatTable:
    """By row, with all that is on its way."""
    usage = plan.cluster.usage
    used: FloatTable = np.maximum(usage.latest, usage.measured) + usage.unreported
    used += plan.cluster.reservations.held.load[:, LIKELY]
    for trial in plan.trials:
        used[trial.rows[0]] += trial.load
    return used


def room_under_target(plan: WhatIf) -> FloatTable:
    target = plan.cluster.config[LoadConfig].target
    room: FloatTable = plan.cluster.nodes.size * (_FILLED_TO * target.cpu / 100, target.memory / 100) - use_of(plan)
    return room


def staying_nodes(cluster: Cluster, now: float) -> Mask:
    """Those that may take pods: to fill an empty one would gain nothing."""
    nodes = cluster.nodes
    return (nodes.reschedulable > 0) & cluster.usage.fresh(now) & ~nodes.emptying & ~left_to_others(cluster)


def could_be_absorbed(plan: WhatIf, staying: Mask) -> Mask:
    """The nodes whose use and requests the others have room for in all. No others need their pods looked at."""
    nodes, room = plan.cluster.nodes, room_under_target(plan)
    is_open = (staying & (room > 0).all(axis=1))[:, None]
    allocatable, requested = (
        np.column_stack([one[name] for name in RESOURCES]) for one in (nodes.allocatable, nodes.requested)
    )
    absorbed = np.ones(nodes.capacity, np.bool_)
    for free, taken in ((room, use_of(plan)), (allocatable - requested, requested)):
        offered = np.maximum(free, 0) * is_open
        absorbed &= (offered.sum(axis=0) - offered >= _MOVABLE_SHARE * taken).all(axis=1)
    return absorbed

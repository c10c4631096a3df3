"""How much of each node would be in use with the pod on it."""

import numpy as np

from extender.base.jit import FloatCube, FloatTable, Ints, Mask, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.state import LIKELY, Load, UsageColumns, UsageConfig

_SHARE_OF_NOTHING = 10.0  # a node of unknown or zero size ranks as far overfull
_MARGIN_OF_DOUBT = 0.1  # a node whose reading is missing counts as so much busier than the mean of the others
MOST_BUSYNESS = 2.0  # overfull nodes keep their order, but never count for this much


def missing_readings(context: SchedulingContext) -> Mask:
    """By row, the nodes that should have a reading, as others do. A new or empty node has little to hide."""
    nodes, usage = context.cluster.nodes, context.cluster.usage
    if not (fresh := usage.fresh(context.now)).any():
        return fresh
    is_new = nodes.created > context.now - context.cluster.config[UsageConfig].expiry
    missing: Mask = ~fresh & ((usage.read_at > 0) | (~is_new & (nodes.reschedulable > 0)))
    return missing


@kernel
def _mean_share(usage: UsageColumns, size: FloatTable, resource: int) -> float:
    fresh_after, read_at, measured, unreported = usage
    used, total = 0.0, 1.0
    for row in range(len(read_at)):
        if read_at[row] > fresh_after:
            used, total = used + measured[row, resource] + unreported[row, resource], total + size[row, resource]
    return used / total


@kernel
def _shares(
    rows: Ints,
    usage: UsageColumns,
    missing: Mask,
    assumed: FloatTable,
    reserved: FloatCube,
    size: FloatTable,
    load: Load,
) -> FloatTable:
    fresh_after, read_at, measured, unreported = usage
    shares = np.empty((2, len(rows)))
    for resource in range(2):
        least = _mean_share(usage, size, resource) + _MARGIN_OF_DOUBT if missing.any() else 0.0
        for index in range(len(rows)):
            row = unsigned(rows[index])
            used = measured[row, resource] + unreported[row, resource]
            if missing[row]:
                used = max(used * (read_at[row] > 0), assumed[row, resource], least * size[row, resource])
            elif read_at[row] <= fresh_after:
                used = assumed[row, resource]
            used += reserved[row, LIKELY, resource] + load[resource]
            shares[resource, index] = used / size[row, resource] if size[row, resource] > 0 else _SHARE_OF_NOTHING
    return shares


@kernel
def _take_off(pods: Ints, rows: Ints, each: Load, size: FloatTable, shares: FloatTable) -> None:
    for index, row in enumerate(rows):
        for resource in range(2 * (pods[row] > 0)):
            freed = pods[row] * each[resource] / max(size[row, resource], 1)
            shares[resource, index] = max(shares[resource, index] - freed, 0)


def _take_off_outgoing(context: SchedulingContext, rows: Ints, shares: FloatTable) -> None:
    """A Deployment's other revisions go as this one comes, so their room is as good as free."""
    cluster, peers = context.cluster, context.pod.peers
    if peers and peers.workload.kind == "Deployment" and (each := cluster.estimates.learnt(context.pod, context.now)):
        for revision, outgoing in cluster.pod_index.replicas.get(peers.workload, {}).items():
            if revision != peers.revision:
                _take_off(context.by_row(outgoing), rows, each, cluster.nodes.size, shares)


def shares_in_use(context: SchedulingContext, rows: Ints) -> FloatTable:
    """For CPU and for memory, the share of each node in use once the pod is on it. Callers must not alter it."""
    if context.load_shares is None or context.load_shares[0] is not rows:
        nodes, usage, reserved = (
            context.cluster.nodes,
            context.cluster.usage.columns(context.now),
            context.reserved.load,
        )
        shares = _shares(rows, usage, missing_readings(context), nodes.assumed_load, reserved, nodes.size, context.load)
        _take_off_outgoing(context, rows, shares)
        context.load_shares = rows, shares
    return context.load_shares[1]

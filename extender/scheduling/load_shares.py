"""How much of each node would be in use with the pod on it."""

import numpy as np

from extender.base.jit import FloatCube, FloatTable, Ints, Mask, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.state import LIKELY, Load, UsageColumns, UsageConfig

_SHARE_OF_NOTHING = 10.0  # a node of unknown or zero size ranks as far overfull
_MARGIN_OF_DOUBT = 0.1  # a node whose reading is missing counts as so much busier than the others suggest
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
def _usual(usage: UsageColumns, assumed: FloatTable, size: FloatTable, resource: int) -> tuple[float, float]:
    """What the nodes with a reading use, as a share of their size and of their requests."""
    fresh_after, read_at, measured, unreported = usage
    used, requested, total = 0.0, 1.0, 1.0
    for row in range(len(read_at)):
        if read_at[row] > fresh_after:
            used += measured[row, resource] + unreported[row, resource]
            requested, total = requested + assumed[row, resource], total + size[row, resource]
    return used / total, min(used / requested, 1.0)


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
        of_size, of_requests = _usual(usage, assumed, size, resource) if missing.any() else (0.0, 0.0)
        for index in range(len(rows)):
            row = unsigned(rows[index])
            used = measured[row, resource] + unreported[row, resource]
            if missing[row]:
                usual = max(of_size * size[row, resource], of_requests * assumed[row, resource])
                used = max(used * (read_at[row] > 0), usual + _MARGIN_OF_DOUBT * size[row, resource])
            elif read_at[row] <= fresh_after:
                used = assumed[row, resource]
            used += reserved[row, LIKELY, resource] + load[resource]
            shares[resource, index] = used / size[row, resource] if size[row, resource] > 0 else _SHARE_OF_NOTHING
    return shares


@kernel
def _take_off(pods: Ints, rows: Ints, each: Load, size: FloatTable, shares: FloatTable) -> None:
    for index, row in enumerate(rows):
        for resource in range(2 * (pods[row] > 0)):
            freed = each[resource] / max(size[row, resource], 1)
            shares[resource, index] = max(shares[resource, index] - freed, 0)


def _take_off_outgoing(context: SchedulingContext, rows: Ints, shares: FloatTable) -> None:
    """The pod takes the place of one of another revision. Only of one, as the rollout may be paused or stuck."""
    cluster, peers = context.cluster, context.pod.peers
    is_counted = peers and peers.workload.kind == "Deployment" and any(context.load)
    if peers and is_counted and (each := cluster.estimates.learnt(context.pod, context.now)):
        revisions = cluster.pod_index.replicas.get(peers.workload, {})
        if outgoing := [context.by_row(on) for revision, on in revisions.items() if revision != peers.revision]:
            _take_off(np.sum(outgoing, axis=0), rows, each, cluster.nodes.size, shares)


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

"""How much of each node would be in use with the pod on it."""

import numpy as np

from extender.base.jit import FloatCube, FloatTable, Ints, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.state import LIKELY, Load, UsageColumns

_SHARE_OF_NOTHING = 10.0  # a node of unknown or zero size ranks as far overfull
_WEIGHT_OF_REQUESTS = 0.02  # of nodes that are equally busy, the one that has promised less is the safer
MOST_BUSYNESS = 2.0  # overfull nodes keep their order, but never count for this much


@kernel
def _shares(
    rows: Ints, usage: UsageColumns, assumed: FloatTable, reserved: FloatCube, size: FloatTable, load: Load
) -> FloatTable:
    fresh_after, read_at, measured, unreported = usage
    shares = np.empty((2, len(rows)))
    for index in range(len(rows)):
        row = unsigned(rows[index])
        is_fresh = read_at[row] > fresh_after
        for resource in range(2):
            used = measured[row, resource] + unreported[row, resource] if is_fresh else assumed[row, resource]
            used += reserved[row, LIKELY, resource] + load[resource]
            used += _WEIGHT_OF_REQUESTS * (assumed[row, resource] - used) * is_fresh
            shares[resource, index] = used / size[row, resource] if size[row, resource] > 0 else _SHARE_OF_NOTHING
    return shares


def shares_in_use(context: SchedulingContext, rows: Ints) -> FloatTable:
    """For CPU and for memory, the share of each node in use once the pod is on it."""
    nodes, usage = context.cluster.nodes, context.cluster.usage.columns(context.now)
    return _shares(rows, usage, nodes.assumed_load, context.reserved.load, nodes.size, context.load)

"""What a busy node costs, in kube-scheduler's points. Up to about half a node it costs nothing.

Heat, which rests on estimates too, outweighs default spreading, and never a pod's own strong preference. Overload
does, and rests on readings alone.
"""

from typing import Self

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints, Mask, kernel, unsigned
from extender.features.load.config import LoadConfig
from extender.scheduling import SchedulingContext, Scorer, shares_in_use
from extender.state import RESOURCES, Load
from extender.state.usage.estimates import A_CORE, Doubt, doubt_about

_WARM_FROM = 0.55, 0.8  # of CPU, and of memory, whose use swings less
_MOST_HEAT = 200  # what a preference earns
_HALF_HEAT_AT = 0.28  # of the way from warm to full
_MOST_GUESSED = 100  # for requests alone, or for doubt: the range of kube-scheduler's LeastAllocated
_FREE_DOUBT = 2 * A_CORE  # a few pods with no history are no burst
_FEARED_FROM = 1 / 8  # of a node: less doubt than that only breaks ties
_OVERLOADED_FROM = 0.85, 0.925
_MOST_OVERLOAD = 600
_NEVER = 1e9
_FEARED = Doubt._fields.index("feared")


def _where_weighed(config: LoadConfig, shares: Load) -> Load:
    cpu, memory = (share if config.weights.get(name) else _NEVER for name, share in zip(RESOURCES, shares, strict=True))
    return cpu, memory


def doubts(context: SchedulingContext, rows: Ints) -> Floats:
    """The share of CPU that each node's new pods with no history may add. A core counts for at most an eighth of it."""
    usage = context.cluster.usage
    if not usage.has_readings(context.now):  # no reading would ever end the doubt
        return np.zeros(len(rows))
    return _doubts(rows, usage.doubt, context.reserved.doubt, context.cluster.nodes.size)


@kernel
def _doubts(rows: Ints, bound: FloatTable, reserved: FloatTable, size: FloatTable) -> Floats:
    shares = np.empty(len(rows))
    for index in range(len(rows)):
        row = unsigned(rows[index])
        feared = bound[row, _FEARED] + reserved[row, _FEARED]
        shares[index] = max(feared - _FREE_DOUBT, 0) / max(size[row, 0], 8 * A_CORE)
    return shares


@kernel
def _by_limits(
    rows: Ints, bound: FloatTable, reserved: FloatTable, own: Load, size: FloatTable, is_read: Mask
) -> FloatTable:
    """The part of each node's shares that rests on limits alone, which are often set far above any use."""
    shares = np.empty((2, len(rows)))
    for resource in range(2):
        for index in range(len(rows)):
            row = unsigned(rows[index])
            amount = bound[row, resource] * is_read[row] + reserved[row, resource] + own[resource]
            shares[resource, index] = amount / max(size[row, resource], 1) if amount else 0.0
    return shares


@kernel
def _heat(
    shares: FloatTable, by_limits: FloatTable, doubt: Floats, warm_from: Load, is_measured: bool, costs: Floats
) -> None:
    for index in range(len(costs)):
        cpu, memory = shares[0, index] - by_limits[0, index], shares[1, index] - by_limits[1, index]
        warmth = max(
            (cpu - warm_from[0]) / max(1 - warm_from[0], 0.05), (memory - warm_from[1]) / max(1 - warm_from[1], 0.05), 0
        )
        if is_measured:
            heat = _MOST_HEAT * warmth**3 / (warmth**3 + _HALF_HEAT_AT**3) if warmth else 0.0
        else:
            heat = _MOST_GUESSED * min(warmth, 1)
        beyond = max(
            shares[0, index] + doubt[index] - max(cpu, warm_from[0]), shares[1, index] - max(memory, warm_from[1])
        )
        costs[index] = int(min(heat + _MOST_GUESSED * min(max(beyond - _FEARED_FROM, 0), 1), _MOST_HEAT))


@kernel
def _keep_apart(rows: Ints, peers: Ints, costs: Floats) -> None:
    """A node that would hold most of a workload's replicas gains nothing by being a little cooler."""
    total, coolest_other = peers.sum(), np.inf
    for index in range(len(rows)):
        if 2 * peers[unsigned(rows[index])] < total:
            coolest_other = min(coolest_other, costs[index])
    for index in range(len(rows) if coolest_other < np.inf else 0):
        costs[index] = max(costs[index], min(coolest_other, _MOST_HEAT))


class Heat(Scorer, frozen=True):
    name = "heat"
    is_summed = True
    is_heat = True

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        config = context.cluster.config[LoadConfig]
        warm_from = (config.target.cpu / 100, config.target.memory / 100) if config.strategy == "pack" else _WARM_FROM
        cluster, usage, own = context.cluster, context.cluster.usage, doubt_about(context.pod, context.load)
        is_read = usage.fresh(context.now)
        by_limits = _by_limits(
            rows, usage.doubt, context.reserved.doubt, (float(own[0]), float(own[1])), cluster.nodes.size, is_read
        )
        shares, doubt = shares_in_use(context, rows), doubts(context, rows)
        _heat(shares, by_limits, doubt, _where_weighed(config, warm_from), bool(is_read.any()), costs)
        if context.pod.peers and costs.any():
            _keep_apart(rows, context.peers_by_row(), costs)


@kernel
def _overload(rows: Ints, measured: FloatTable, size: FloatTable, start: Load, costs: Floats) -> None:
    for index in range(len(rows)):
        row, excess = unsigned(rows[index]), 0.0
        for resource in range(2):
            if measured[row, resource] > start[resource] * size[row, resource] > 0:
                excess = max(
                    excess, (measured[row, resource] / size[row, resource] - start[resource]) / (1 - start[resource])
                )
        costs[index] = int(_MOST_OVERLOAD * min(excess, 1))


class Overload(Scorer, frozen=True):
    """A node's last reading holds while others have newer ones."""

    name = "overload"
    is_summed = True

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if context.cluster.usage.has_readings(context.now) else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        cluster = context.cluster
        start = _where_weighed(cluster.config[LoadConfig], _OVERLOADED_FROM)
        _overload(rows, cluster.usage.measured, cluster.nodes.size, start, costs)
        if context.pod.peers and costs.any():
            _keep_apart(rows, context.peers_by_row(), costs)

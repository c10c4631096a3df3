"""What a busy node costs, in kube-scheduler's points. Up to about half a node it costs nothing.

Heat, which rests on estimates too, outweighs default spreading, and never a pod's own strong preference. Overload
does, and rests on readings alone.
"""

from typing import Self

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints, kernel, unsigned
from extender.features.load.config import LoadConfig
from extender.scheduling import SchedulingContext, Scorer, shares_in_use
from extender.state import RESOURCES, Load
from extender.state.usage.estimates import A_CORE

_WARM_FROM = 0.55, 0.8  # of CPU, and of memory, whose use swings less
_MOST_HEAT = 200  # what a preference earns
_HALF_HEAT_AT = 0.28  # of the way from warm to full
_MOST_GUESSED = 100  # for requests alone, or for doubt: the range of kube-scheduler's LeastAllocated
_FREE_DOUBT = 2 * A_CORE  # a few pods with no history are no burst
_FEARED_FROM = 1 / 8  # of a node: less doubt than that only breaks ties
_OVERLOADED_FROM = 0.85, 0.925
_MOST_OVERLOAD = 600
_NEVER = 1e9


def _where_weighed(config: LoadConfig, shares: Load) -> Load:
    cpu, memory = (share if config.weights.get(name) else _NEVER for name, share in zip(RESOURCES, shares, strict=True))
    return cpu, memory


def doubts(context: SchedulingContext, rows: Ints) -> Floats:
    """The share of CPU that each node's new pods with no history may add. Each counts for at most an eighth of it."""
    usage = context.cluster.usage
    if not usage.has_readings(context.now):  # no reading would ever end the doubt
        return np.zeros(len(rows))
    return _doubts(rows, usage.doubt, context.reserved.doubt, context.cluster.nodes.size)


@kernel
def _doubts(rows: Ints, bound: Floats, reserved: Floats, size: FloatTable) -> Floats:
    shares = np.empty(len(rows))
    for index in range(len(rows)):
        row = unsigned(rows[index])
        shares[index] = max(bound[row] + reserved[row] - _FREE_DOUBT, 0) / max(size[row, 0], 8 * A_CORE)
    return shares


@kernel
def _heat(shares: FloatTable, doubt: Floats, warm_from: Load, is_measured: bool, costs: Floats) -> None:
    for index in range(len(costs)):
        cpu, memory = shares[0, index], shares[1, index]
        warmth = max(
            (cpu - warm_from[0]) / max(1 - warm_from[0], 0.05), (memory - warm_from[1]) / max(1 - warm_from[1], 0.05), 0
        )
        if is_measured:
            heat = _MOST_HEAT * warmth**3 / (warmth**3 + _HALF_HEAT_AT**3) if warmth else 0.0
        else:
            heat = _MOST_GUESSED * min(warmth, 1)
        feared = cpu + doubt[index] - _FEARED_FROM - max(cpu, warm_from[0])
        costs[index] = int(min(heat + _MOST_GUESSED * min(max(feared, 0), 1), _MOST_HEAT))


class Heat(Scorer, frozen=True):
    name = "heat"
    is_summed = True
    is_heat = True

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        config = context.cluster.config[LoadConfig]
        warm_from = (config.target.cpu / 100, config.target.memory / 100) if config.strategy == "pack" else _WARM_FROM
        is_measured = context.cluster.usage.has_readings(context.now)
        _heat(
            shares_in_use(context, rows), doubts(context, rows), _where_weighed(config, warm_from), is_measured, costs
        )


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

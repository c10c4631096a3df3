"""The least busy node comes first, or with `pack` the fullest that stays under the target."""

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints, kernel, unsigned
from extender.features.load.config import LoadConfig
from extender.features.load.heat import doubts
from extender.scheduling import MOST_BUSYNESS, SchedulingContext, Scorer, shares_in_use
from extender.state import RESOURCES, Load

# CPU use swings and memory use creeps, so CPU needs more headroom. These are Koordinator's default thresholds.
_TROUBLE_AT = {"cpu": 0.65, "memory": 0.95}
_WEIGHT_OF_REQUESTS = 0.02  # of nodes that are equally busy, the one that has promised less is the safer
_EMPTY_WHEN_PACKING = 0.5  # what an empty node costs; one at the target costs nothing


def fill(context: SchedulingContext, shares: FloatTable) -> Floats:
    """1 is at the target, in the resource that is nearest to it."""
    target = context.cluster.config[LoadConfig].target
    filled: Floats = 100 * np.maximum(shares[0] / target.cpu, shares[1] / target.memory)
    return filled


@kernel
def _busyness(
    rows: Ints,
    shares: FloatTable,
    doubt: Floats,
    assumed: FloatTable,
    size: FloatTable,
    weights: Load,
    busyness: Floats,
) -> None:
    """A fourth-power mean, so that plenty of one resource cannot hide a shortage of the other."""
    for index in range(len(rows)):
        row = unsigned(rows[index])
        cpu = (1 - _WEIGHT_OF_REQUESTS) * (shares[0, index] + doubt[index])
        cpu += _WEIGHT_OF_REQUESTS * assumed[row, 0] / max(size[row, 0], 1)
        memory = (1 - _WEIGHT_OF_REQUESTS) * shares[1, index] + _WEIGHT_OF_REQUESTS * assumed[row, 1] / max(
            size[row, 1], 1
        )
        total = weights[0] * (cpu * cpu) ** 2 + weights[1] * (memory * memory) ** 2
        busyness[index] = np.sqrt(np.sqrt(total / (weights[0] + weights[1])))


@kernel
def _in_points(rank_weight: float, costs: Floats) -> None:
    for index, busy in enumerate(costs):
        costs[index] = rank_weight * (busy if busy <= 1 else MOST_BUSYNESS - 1 / busy)


class RealLoad(Scorer, frozen=True):
    """Its costs are in cache points, so that `rankWeight` can trade the two."""

    name = "load"

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        config, shares = context.cluster.config[LoadConfig], shares_in_use(context, rows)
        cpu, memory = (config.weights.get(name, 0.0) / _TROUBLE_AT[name] ** 4 for name in RESOURCES)
        nodes = context.cluster.nodes
        _busyness(rows, shares, doubts(context, rows), nodes.assumed_load, nodes.size, (cpu, memory), costs)
        if config.strategy == "pack":
            filled = fill(context, shares)
            costs[:] = np.where(filled > 1, _EMPTY_WHEN_PACKING + costs, _EMPTY_WHEN_PACKING * (1 - filled))
        _in_points(float(config.rank_weight), costs)

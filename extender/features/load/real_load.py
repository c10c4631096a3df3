"""The least busy node comes first, or with `pack` the fullest that stays under the target."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import FloatCube, Floats, FloatTable, Ints, Mask, kernel, unsigned
from extender.features.cache import locality
from extender.scheduling.view import View
from extender.state.config import RESOURCES
from extender.state.pods.demand import Load
from extender.state.reservations.claims import LIKELY

MOST_BUSYNESS = 2.0  # overfull nodes keep their order, but never count for this much

_SHARE_OF_NOTHING = 10.0  # a node of unknown or zero size ranks as far overfull
# CPU use swings and memory use creeps, so CPU needs more headroom. These are Koordinator's default thresholds.
_TROUBLE_AT = {"cpu": 0.65, "memory": 0.95}
_WEIGHT_OF_REQUESTS = 0.02  # of nodes that are equally busy, the one that has promised less is the safer
_EMPTY_WHEN_PACKING = 0.5  # what an empty node costs; one at the target costs nothing


@kernel
def _shares(
    rows: Ints,
    fresh_after: float,
    read_at: Floats,
    measured: FloatTable,
    unreported: FloatTable,
    assumed: FloatTable,
    claimed: FloatCube,
    size: FloatTable,
    load: Load,
) -> FloatTable:
    shares = np.empty((2, len(rows)))
    for index in range(len(rows)):
        row = unsigned(rows[index])
        is_fresh = read_at[row] > fresh_after
        for resource in range(2):
            used = measured[row, resource] + unreported[row, resource] if is_fresh else assumed[row, resource]
            used += claimed[row, LIKELY, resource] + load[resource]
            used += _WEIGHT_OF_REQUESTS * (assumed[row, resource] - used) * is_fresh
            shares[resource, index] = used / size[row, resource] if size[row, resource] > 0 else _SHARE_OF_NOTHING
    return shares


def shares_in_use(view: View, rows: Ints) -> FloatTable:
    """For CPU and for memory, the share of each node in use once the pod is on it."""
    nodes, usage = view.cluster.nodes, view.cluster.usage
    return _shares(
        rows,
        usage.fresh_after(view.now),
        usage.read_at,
        usage.measured,
        usage.unreported,
        nodes.assumed_load,
        view.claimed.load,
        nodes.size,
        view.load,
    )


def fill(view: View, shares: FloatTable) -> Floats:
    """1 is at the target, in the resource that is nearest to it."""
    target = view.cluster.config.load.target
    filled: Floats = 100 * np.maximum(shares[0] / target.cpu, shares[1] / target.memory)
    return filled


@kernel
def _busyness(shares: FloatTable, weights: Load, busyness: Floats) -> None:
    """A fourth-power mean, so that plenty of one resource cannot hide a shortage of the other."""
    for index in range(len(busyness)):
        cpu, memory = shares[0, index] ** 2, shares[1, index] ** 2
        total = (weights[0] * cpu * cpu + weights[1] * memory * memory) / (weights[0] + weights[1])
        busyness[index] = np.sqrt(np.sqrt(total))


@kernel
def _in_points(rows: Ints, holds_cache: Mask, handicap: float, rank_weight: float, costs: Floats) -> None:
    for index in range(len(rows)):
        busy = costs[index] + handicap * holds_cache[unsigned(rows[index])]
        costs[index] = rank_weight * (busy if busy <= 1 else MOST_BUSYNESS - 1 / busy)


class RealLoad(msgspec.Struct, frozen=True):
    """Its costs are in cache points, and the node's own points are taken off, so that `rankWeight` can trade them."""

    name: ClassVar[str] = "load"
    follows_claims: ClassVar[bool] = False

    needs: locality.Needs

    @classmethod
    def prepare(cls, view: View) -> Self:
        return cls(locality.needs_of(view.cluster, view.pod))

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        cluster, config, shares = view.cluster, view.cluster.config.load, shares_in_use(view, rows)
        cpu, memory = (config.weights.get(name, 0.0) / _TROUBLE_AT[name] ** 4 for name in RESOURCES)
        _busyness(shares, (cpu, memory), costs)
        if config.strategy == "pack":
            filled = fill(view, shares)
            costs[:] = np.where(filled > 1, _EMPTY_WHEN_PACKING + costs, _EMPTY_WHEN_PACKING * (1 - filled))
        handicap = locality.handicap(cluster, self.needs)
        _in_points(rows, cluster.nodes.holds_cache, handicap, float(config.rank_weight), costs)
        if self.needs.datasets:
            costs -= locality.points(cluster, self.needs.datasets).take(rows)

"""A pod goes to the best tier of its datasets' caches."""

from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints
from extender.features.cache import locality
from extender.features.cache.datasets import Dataset
from extender.scheduling import MOST_BUSYNESS, SchedulingContext, Scorer
from extender.state import UsageConfig


class CacheTier(Scorer, frozen=True):
    name = "cache"

    datasets: tuple[Dataset, ...]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        datasets = locality.needs_of(context.cluster, context.pod).datasets
        return cls(datasets) if datasets else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        cluster = context.cluster

        def tiers() -> Floats:
            """Points so close that load can outweigh them are one tier, and left to the load scorer."""
            levels, level_of = np.unique(-locality.points(cluster, self.datasets), return_inverse=True)
            is_step = np.diff(levels, prepend=levels[0]) >= MOST_BUSYNESS * cluster.config[UsageConfig].rank_weight
            return np.cumsum(is_step, dtype=np.float64)[level_of]

        cluster.nodes.labels.memo(("tiers", self.datasets), tiers).take(rows, out=costs)


class CachePoints(Scorer, frozen=True):
    """Within a tier they are weighed against load, and so is a cache node for a pod that has no use for it."""

    name = "load"
    needs: locality.Needs

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls(locality.needs_of(context.cluster, context.pod))

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        locality.costs(context.cluster, self.needs).take(rows, out=costs)

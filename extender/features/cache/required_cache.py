"""A pod that requires a dataset's cache goes nowhere else."""

from typing import Self

import numpy as np

from extender.base.jit import Bytes, Mask
from extender.features.cache import locality
from extender.features.cache.config import CacheConfig
from extender.features.cache.datasets import Dataset
from extender.kube.resources import DATASETS, PVCS
from extender.scheduling import Detail, Rule, SchedulingContext, Severity, Status
from extender.scheduling.status import status
from extender.state import Cluster

NO_CACHE = status(Severity.HARD, "cache", "node(s) lacked the required dataset cache")
NO_DATASETS = status(
    Severity.HARD, "source", "node(s) were withheld while Datasets or PVCs cannot be read", wins_ties=True
)


def _allowed(cluster: Cluster, dataset: Dataset) -> Mask:
    def build() -> Mask:
        tiers = [locality.tier_nodes(cluster.nodes, dataset, tier) for tier in cluster.config[CacheConfig].required]
        return np.asarray(np.any(tiers, axis=0))

    return cluster.nodes.labels.memo(("required", dataset), build)


class RequiredCache(Rule, frozen=True):
    statuses = NO_CACHE, NO_DATASETS

    needs: locality.Needs

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        needs = locality.needs_of(context.cluster, context.pod)
        is_required = needs.required or needs.unseen_pvcs
        return cls(needs) if is_required and context.cluster.config[CacheConfig].required else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        if context.cluster.unread & {DATASETS, PVCS}:
            NO_DATASETS.give(statuses)
        if self.needs.unseen_pvcs:
            NO_CACHE.give(statuses)
        for dataset in self.needs.required:
            NO_CACHE.give(statuses, ~_allowed(context.cluster, dataset)[context.rows])

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        if status is NO_DATASETS:
            return Detail("", "mend the API, or the right to list it; the log has its answer")
        datasets = ", ".join([*(dataset.key for dataset in self.needs.required), *self.needs.unseen_pvcs])
        return Detail("", f"put a cache worker of {datasets} within reach, or drop the pod's `required` label")

"""A pod that requires a dataset's cache goes nowhere else."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, Mask
from extender.features.cache import locality
from extender.features.cache.config import CacheConfig
from extender.features.cache.datasets import Dataset
from extender.kube.resources import DATASETS, PVCS
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.cluster import Cluster

NO_CACHE = verdict(Severity.HARD, "cache", "node(s) lacked the required dataset cache")
NO_DATASETS = verdict(Severity.HARD, "source", "node(s) were withheld while Datasets or PVCs cannot be read")


def _allowed(cluster: Cluster, dataset: Dataset) -> Mask:
    def build() -> Mask:
        tiers = [locality.tier_nodes(cluster.nodes, dataset, tier) for tier in cluster.config[CacheConfig].required]
        return np.asarray(np.any(tiers, axis=0))

    return cluster.nodes.labels.memo(("required", dataset), build)


class RequiredCache(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = NO_CACHE, NO_DATASETS

    needs: locality.Needs

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        needs = locality.needs_of(view.cluster, view.pod)
        return (
            cls(needs) if (needs.required or needs.unseen_pvcs) and view.cluster.config[CacheConfig].required else None
        )

    def judge(self, view: View, verdicts: Bytes) -> None:
        refusal = np.uint8(NO_CACHE.code)
        if view.cluster.unread & {DATASETS, PVCS}:
            np.maximum(verdicts, NO_DATASETS.code, out=verdicts)
        if self.needs.unseen_pvcs:
            np.maximum(verdicts, refusal, out=verdicts)
        for dataset in self.needs.required:
            np.maximum(verdicts, ~_allowed(view.cluster, dataset)[view.rows] * refusal, out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        if verdict is NO_DATASETS:
            return Detail("", "mend the API, or the right to list it; the log has its answer")
        datasets = ", ".join([*(dataset.key for dataset in self.needs.required), *self.needs.unseen_pvcs])
        return Detail("", f"put a cache worker of {datasets} within reach, or drop the pod's `required` label")

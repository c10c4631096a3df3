"""A pod that requires a dataset's cache goes nowhere else."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, Mask
from extender.features.cache import locality
from extender.features.cache.datasets import Dataset
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.cluster import Cluster

NO_CACHE = verdict(Severity.HARD, "cache", "node(s) lacked the required dataset cache")


def _allowed(cluster: Cluster, dataset: Dataset) -> Mask:
    def build() -> Mask:
        tiers = [locality.tier_nodes(cluster.nodes, dataset, tier) for tier in cluster.config.cache.required]
        return np.asarray(np.any(tiers, axis=0))

    return cluster.nodes.labels.memo(("required", dataset), build)


class RequiredCache(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = (NO_CACHE,)

    needs: locality.Needs

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        needs = locality.needs_of(view.cluster, view.pod)
        return cls(needs) if (needs.required or needs.unseen_pvcs) and view.cluster.config.cache.required else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        refusal = np.uint8(NO_CACHE.code)
        if self.needs.unseen_pvcs:
            np.maximum(verdicts, refusal, out=verdicts)
        for dataset in self.needs.required:
            np.maximum(verdicts, ~_allowed(view.cluster, dataset)[view.rows] * refusal, out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        datasets = ", ".join([*(dataset.key for dataset in self.needs.required), *self.needs.unseen_pvcs])
        return Detail("", f"put a cache worker of {datasets} within reach, or drop the pod's `required` label")

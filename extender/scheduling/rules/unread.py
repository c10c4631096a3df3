"""While an optional kind cannot be read, the pods with a hard rule that rests on it wait. No others do."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes
from extender.features.cache import locality
from extender.kube.resources import DATASETS, POLICIES, PVCS
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod

NO_POLICIES = verdict(Severity.HARD, "source", "node(s) were withheld while ResourcePolicies cannot be read")
NO_DATASETS = verdict(Severity.HARD, "source", "node(s) were withheld while Datasets or PVCs cannot be read")


def _may_have_a_policy(cluster: Cluster, pod: Pod) -> bool:
    """By the policies as last read, or by our stamp on another pod of its workload or with its labels."""
    if pod.is_tied_to_its_node:
        return False
    stamped = (other for other in cluster.pods_in.get(pod.namespace, ()) if other.marks.stamp)
    return cluster.policies.governing(pod) is not None or any(
        other.workload == pod.workload and (pod.workload or (pod.labels and pod.labels.items() <= other.labels.items()))
        for other in stamped
    )


class ReadSources(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = NO_POLICIES, NO_DATASETS

    refusal: Verdict

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        if not (unread := view.cluster.unread):
            return None
        if POLICIES in unread and _may_have_a_policy(view.cluster, view.pod):
            return cls(NO_POLICIES)
        needs = locality.needs_of(view.cluster, view.pod)
        return cls(NO_DATASETS) if unread & {DATASETS, PVCS} and (needs.required or needs.unseen_pvcs) else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        np.maximum(verdicts, self.refusal.code, out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail("", "mend the API, or the right to list it; the log has its answer")

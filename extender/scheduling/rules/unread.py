"""While the policies cannot be read, the pods that may have one wait. No others do."""

from typing import ClassVar, Self

import numpy as np

from extender.base.jit import Bytes
from extender.kube.resources import POLICIES
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod

NO_POLICIES = verdict(Severity.HARD, "source", "node(s) were withheld while ResourcePolicies cannot be read")


def _may_have_a_policy(cluster: Cluster, pod: Pod) -> bool:
    """By the policies as last read, or by our stamp on another pod of its workload or with its labels."""
    if pod.is_tied_to_its_node:
        return False
    stamped = (other for other in cluster.pods_in.get(pod.namespace, ()) if other.marks.stamp)
    return cluster.policies.governing(pod) is not None or any(
        other.workload == pod.workload and (pod.workload or (pod.labels and pod.labels.items() <= other.labels.items()))
        for other in stamped
    )


class ReadPolicies:
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = (NO_POLICIES,)

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls() if POLICIES in view.cluster.unread and _may_have_a_policy(view.cluster, view.pod) else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        np.maximum(verdicts, NO_POLICIES.code, out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail("", "mend the API, or the right to list it; the log has its answer")

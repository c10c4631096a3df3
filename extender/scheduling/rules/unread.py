"""While the policies cannot be read, the pods that may have one wait. No others do."""

from typing import Self

from extender.base.jit import Bytes
from extender.kube.resources import POLICIES
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Rule
from extender.scheduling.status import Severity, status
from extender.state import Cluster, Pod

NO_POLICIES = status(Severity.HARD, "source", "node(s) were withheld while ResourcePolicies cannot be read")


def _may_have_a_policy(cluster: Cluster, pod: Pod) -> bool:
    """By the policies as last read, or by our unit ID on another pod of its workload or with its labels."""
    if pod.is_tied_to_its_node:
        return False
    marked = (other for other in cluster.pods_in.get(pod.namespace, ()) if other.unit_annotations.unit_id)
    return cluster.policies.governing(pod) is not None or any(
        other.workload == pod.workload and (pod.workload or (pod.labels and pod.labels.items() <= other.labels.items()))
        for other in marked
    )


class ReadPolicies(Rule, frozen=True):
    statuses = (NO_POLICIES,)
    remedy = "mend the API, or the right to list it; the log has its answer"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        is_unread = POLICIES in context.cluster.unread
        return cls() if is_unread and _may_have_a_policy(context.cluster, context.pod) else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        NO_POLICIES.give(statuses)

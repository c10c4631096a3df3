"""When we cannot tell whether a limit has room, the pod waits."""

from typing import Self

from extender.base.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.kube.resources import CLUSTER_POLICIES, POLICIES
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Profile, Rule
from extender.scheduling.status import Severity, Status, status
from extender.state import Pod
from extender.state.cluster import Cluster

IN_DOUBT = status(Severity.HARD, "binding", "node(s) were withheld while the pod's last binding is in doubt")
TAKING_OVER = status(Severity.HARD, "binding", "node(s) were withheld while the last leader's bindings are in doubt")
NO_POLICIES = status(
    Severity.HARD, "source", "node(s) were withheld while ResourcePolicies cannot be read", wins_ties=True
)
UNSEEN = status(Severity.MAYBE_HARD, "source", "node(s) were not yet known to the extender", wins_ties=True)
UNSEEN_FOR_SURE = status(Severity.HARD, "source", UNSEEN.reason, wins_ties=True)  # at a binding or a preemption


def limits_on(cluster: Cluster, pod: Pod) -> set[str]:
    """Names for the limits that the pod could break."""
    policy = cluster.policies.governing(pod)
    caps = {policy.key} if policy and any(unit.is_capped for unit in policy.spec.units) else set()
    return caps.union(*(one.limits_on(pod) for one in cluster[Profile].plugins))


class NoBindingInDoubt(Rule, frozen=True):
    """A pod gets no node while a binding that matters to it may yet land.

    If the binding is its own, a new reservation would replace the only record of it. The last leader's have no record.
    """

    statuses = IN_DOUBT, TAKING_OVER
    remedy = "wait for the API server to say what became of the binding"

    rejection: Status

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        if context.own_reservation and context.own_reservation.is_committed:
            return cls(IN_DOUBT)
        in_doubt = context.cluster.limits_in_doubt
        return cls(TAKING_OVER) if in_doubt and in_doubt & limits_on(context.cluster, context.pod) else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        self.rejection.give(statuses)


def _may_have_a_policy(cluster: Cluster, pod: Pod) -> bool:
    """By the policies as last read, or by our unit ID on another pod of its workload or with its labels."""
    if pod.is_tied_to_its_node:
        return False
    near = cluster.replicas.get(pod.workload, ()) if pod.workload else cluster.pods_in.get(pod.namespace, ())
    marked = (other for other in near if other.unit_annotations.unit_id)
    return cluster.policies.governing(pod) is not None or any(
        other.workload == pod.workload and (pod.workload or (pod.labels and pod.labels.items() <= other.labels.items()))
        for other in marked
    )


def awaits_policies(cluster: Cluster, pod: Pod) -> bool:
    """A namespace's own policy wins, so its pods need neither those of the cluster nor its labels."""
    if POLICIES in cluster.unread:
        return _may_have_a_policy(cluster, pod)
    is_unlabelled = cluster.is_watched and not pod.is_tied_to_its_node and cluster.policies.awaits_namespace(pod)
    if not (is_unlabelled or CLUSTER_POLICIES in cluster.unread):
        return False
    has_its_own = (policy := cluster.policies.governing(pod)) is not None and policy.namespace
    return not has_its_own and (is_unlabelled or _may_have_a_policy(cluster, pod))


class ReadPolicies(Rule, frozen=True):
    """While the policies cannot be read, the pods that may have one wait. No others do."""

    statuses = (NO_POLICIES,)
    remedy = "mend the API, or the right to list it; the log has its answer"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if awaits_policies(context.cluster, context.pod) else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        NO_POLICIES.give(statuses)


@kernel
def _lacks_any(rows: Ints, present: Mask) -> bool:
    count = 0
    for row in rows:
        count += present[unsigned(row)]
    return count < len(rows)


class SeenNode(Rule, frozen=True):
    """A node that our watch has not shown yet may have an IP limit, and may belong to any unit."""

    statuses = UNSEEN, UNSEEN_FOR_SURE
    remedy = "wait a moment"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        cluster = context.cluster
        if cluster.is_watched and _lacks_any(context.rows, cluster.nodes.present):
            return cls() if context.pod.needs_ip or cluster.policies.governing(context.pod) else None
        return None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        rejection = UNSEEN_FOR_SURE if context.limits_only else UNSEEN
        rejection.give(statuses, ~context.cluster.nodes.present[context.rows])

"""A pod gets no node while a binding that matters to it may yet land.

If the binding is its own, a new reservation would replace the only record of it. The last leader's have no record.
"""

from typing import Self

from extender.base.jit import Bytes
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Profile, Rule
from extender.scheduling.status import Severity, Status, status
from extender.state import Cluster, Pod

IN_DOUBT = status(Severity.HARD, "binding", "node(s) were withheld while the pod's last binding is in doubt")
TAKING_OVER = status(Severity.HARD, "binding", "node(s) were withheld while the last leader's bindings are in doubt")


def limits_on(cluster: Cluster, pod: Pod) -> set[str]:
    """Names for the limits that the pod could break."""
    policy = cluster.policies.governing(pod)
    caps = {policy.key} if policy and any(unit.is_capped for unit in policy.spec.units) else set()
    return caps.union(*(one.limits_on(pod) for one in cluster[Profile].plugins))


class NoBindingInDoubt(Rule, frozen=True):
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

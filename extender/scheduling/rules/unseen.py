"""A node that our watch has not shown yet may have an IP limit, and may belong to any unit."""

from typing import Self

from extender.base.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Rule
from extender.scheduling.status import Severity, status

UNSEEN = status(Severity.MAYBE_HARD, "source", "node(s) were not yet known to the extender")
UNSEEN_FOR_SURE = status(Severity.HARD, "source", UNSEEN.reason)  # when the pod is about to be bound, or to preempt


@kernel
def _lacks_any(rows: Ints, present: Mask) -> bool:
    count = 0
    for row in rows:
        count += present[unsigned(row)]
    return count < len(rows)


class SeenNode(Rule, frozen=True):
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

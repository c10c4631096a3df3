"""A node that its cloud is about to take back gets no pod, whatever the pod tolerates."""

from typing import Self

from extender.base.jit import Bytes
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Rule
from extender.scheduling.status import Severity, status

NOTICED = status(Severity.HARD, "spot", "node(s) were about to be taken back by their cloud")


class NoSpotNotice(Rule, frozen=True):
    statuses = (NOTICED,)
    remedy = "add another node"

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if context.cluster.nodes.has_spot_notice.any() and not context.pod.is_daemon else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        NOTICED.give(statuses, context.cluster.nodes.has_spot_notice[context.rows])

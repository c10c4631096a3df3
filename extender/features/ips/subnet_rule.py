"""A node whose neighbours have run out of IPs takes no more pods than it had. It is a guess, so it gives way."""

from typing import Self

from extender.base.jit import Bytes
from extender.features.ips.columns import NodeIps
from extender.features.ips.limit import ANYONE, code_of
from extender.features.ips.limits import IpLimits
from extender.scheduling import Detail, Rule, SchedulingContext, Severity, Status
from extender.scheduling.status import status
from extender.state import LIKELY

EMPTY_SUBNET = status(Severity.SOFT, "ip", "node(s) were in a subnet that seems to have run out", wins_ties=True)


class SubnetCanGrow(Rule, frozen=True):
    relaxes = True
    statuses = (EMPTY_SUBNET,)

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if context.cluster[IpLimits].events.subnets.has_an_empty_one and context.pod.needs_ip else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        ips = context.cluster[NodeIps]
        is_full = ips.in_empty_subnet & (ips.used + context.reserved.ips[:, LIKELY] >= ips.held)
        is_full &= (ips.held_for == ANYONE) | (ips.held_for == code_of([context.pod.namespace]))
        EMPTY_SUBNET.give(statuses, is_full[context.rows])

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        return Detail(f"held to {context.cluster[NodeIps].held[row]} pods", "give the node's subnet more IPs")

"""No node gets more pods than it has IPs."""

from typing import Self

import numpy as np

from extender.base.jit import Bytes, Ints, IntTable, Mask, kernel, unsigned
from extender.features.ips.columns import NodeIps
from extender.features.ips.cooldowns import Cooldowns
from extender.features.ips.limit import Limit
from extender.features.ips.limits import IpLimits
from extender.scheduling import Detail, Rule, SchedulingContext, Severity, Status
from extender.scheduling.status import status
from extender.state import LIKELY, NO_LIMIT, POSSIBLE, Cluster, Pod

NO_IP = status(Severity.HARD, "ip", "node(s) had no free pod IP")
IP_SHORTAGE = status(Severity.HARD, "ip", "node(s) reported insufficient IPs")
RESERVED_IP = status(Severity.RESERVED, "ip", NO_IP.reason)
MAYBE_NO_IP = status(Severity.MAYBE_HARD, "ip", "node(s) had their last IPs held for pods being placed")
CROWDED = status(Severity.MAYBE_SOFT, "ip", MAYBE_NO_IP.reason)
Codes = tuple[int, int, int, int, int]
_CODES = IP_SHORTAGE.code, NO_IP.code, RESERVED_IP.code, MAYBE_NO_IP.code, CROWDED.code


@kernel
def _is_crowded(free: int, certain: int, possible: int) -> bool:
    """Whether reservations that may go elsewhere hold half of the IPs that are left."""
    return (possible > certain) & (2 * (possible - certain) >= free - certain)


@kernel
def _filter(
    rows: Ints, shortage: Mask, capacity: Ints, used: Ints, cooling: Ints, held: IntTable, codes: Codes, statuses: Bytes
) -> None:
    short, exhausted, taken, maybe_taken, crowded = codes
    for index in range(len(rows)):
        row = unsigned(rows[index])
        free = capacity[row] - used[row] - cooling[row]
        statuses[index] = max(  # products, not branches: the processor cannot guess which nodes fail
            statuses[index],
            shortage[row] * short,
            (free <= 0) * exhausted,
            (free <= held[row, LIKELY]) * taken,
            (free <= held[row, POSSIBLE]) * maybe_taken,
            _is_crowded(free, held[row, LIKELY], held[row, POSSIBLE]) * crowded,
        )


def may_reserve_widely(context: SchedulingContext, rows: Ints) -> bool:
    """Whether the pod may hold an IP on each of these nodes, the best first, until kube-scheduler has picked one."""
    ips, best = context.cluster[NodeIps], rows[0]
    if not context.pod.needs_ip:
        return True
    capacity = context.cluster[IpLimits].capacity_for(context.pod.namespace)
    if context.pod.is_in_a_group:  # its reservations would all stay open at once
        return bool((capacity[rows] == NO_LIMIT).all())
    free = capacity[best] - ips.used[best] - context.cluster[Cooldowns].ips[best]
    return not _is_crowded(free, context.reserved.ips[best, LIKELY], context.reserved.ips[best, POSSIBLE])


class FreeIp(Rule, frozen=True):
    statuses = NO_IP, IP_SHORTAGE, RESERVED_IP, MAYBE_NO_IP, CROWDED

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls() if context.pod.needs_ip else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        ips = context.cluster[NodeIps]
        used, cooling = ips.used, context.cluster[Cooldowns].ips
        if context.victims:  # the pod's reservation keeps the IP until it is cool
            used, cooling = used.copy(), np.zeros_like(cooling)
            used[context.rows] -= [sum(victim.needs_ip for victim in victims) for victims in context.victims]
        capacity = context.cluster[IpLimits].capacity_for(context.pod.namespace)
        _filter(context.rows, ips.shortage, capacity, used, cooling, context.reserved.ips, _CODES, statuses)

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        cluster, nodes, ips = context.cluster, context.cluster.nodes, context.cluster[NodeIps]
        source, limit = cluster[IpLimits].strictest(nodes.names[row], context.pod.namespace) or ("", Limit(0, ""))
        if status is IP_SHORTAGE:
            return Detail(limit.basis, "give the node's subnet more IPs")
        used = ips.used[row] + cluster[Cooldowns].ips[row]
        most = cluster[IpLimits].capacity_for(context.pod.namespace)[row]
        figures = f"{used} of {most} IPs in use" if used <= most else f"{used} pods for {most} IP(s)"
        figures += f" ({source}: {limit.basis})"
        if status is NO_IP:
            return Detail(figures, "free a pod IP, or give the node more")
        return Detail(f"{figures}, {context.reserved.ips[row, POSSIBLE]} claimed", "wait a moment")


def ip_holders(cluster: Cluster, pod: Pod, row: int, victims: list[Pod]) -> list[Pod]:
    """Those that must go beside the victims for the pod to have an IP. Any that a budget protects come last."""
    nodes, ips = cluster.nodes, cluster[NodeIps]
    holders = [one for one in nodes.details[row].pods if one.needs_ip and one not in victims]
    lacking = len(holders) + int(cluster.reservations.held.ips[row, LIKELY]) + 1 - int(ips.capacity[row])
    if lacking <= 0:
        return []
    able = (one for one in holders if one.priority < pod.priority and not one.is_tied_to_its_node)
    cheapest_first = sorted(able, key=lambda one: (not one.terminating, one.priority, -one.placed_at))
    allowed, violating = cluster.budgets.split(victims + cheapest_first)
    return [one for one in allowed + violating if one not in victims][:lacking]

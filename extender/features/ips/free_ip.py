"""No node gets more pods than it has IPs."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, Ints, IntTable, Mask, kernel, unsigned
from extender.features.ips.columns import NodeIps
from extender.features.ips.cooldowns import Cooldowns
from extender.features.ips.limit import Limit
from extender.features.ips.limits import IpLimits
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.nodes.nodes import NO_LIMIT
from extender.state.pods.pods import Pod
from extender.state.reservations.claims import LIKELY, POSSIBLE

NO_IP = verdict(Severity.HARD, "ip", "node(s) had no free pod IP")
IP_SHORTAGE = verdict(Severity.HARD, "ip", "node(s) reported insufficient IPs")
CLAIMED_IP = verdict(Severity.CLAIMED, "ip", NO_IP.reason)
MAYBE_NO_IP = verdict(Severity.MAYBE_HARD, "ip", "node(s) had their last IPs held for pods being placed")
CROWDED = verdict(Severity.MAYBE_SOFT, "ip", MAYBE_NO_IP.reason)
_CODES = IP_SHORTAGE.code, NO_IP.code, CLAIMED_IP.code, MAYBE_NO_IP.code, CROWDED.code


@kernel
def _is_crowded(free: int, certain: int, possible: int) -> bool:
    """Whether claims that may go elsewhere hold half of the IPs that are left."""
    return (possible > certain) & (2 * (possible - certain) >= free - certain)


@kernel
def _judge(
    rows: Ints,
    shortage: Mask,
    capacity: Ints,
    used: Ints,
    cooling: Ints,
    claimed: IntTable,
    codes: tuple[int, int, int, int, int],
    verdicts: Bytes,
) -> None:
    short, exhausted, taken, maybe_taken, crowded = codes
    for offer in range(len(rows)):
        row = unsigned(rows[offer])
        free = capacity[row] - used[row] - cooling[row]
        verdicts[offer] = max(  # products, not branches: the processor cannot guess which nodes fail
            verdicts[offer],
            shortage[row] * short,
            (free <= 0) * exhausted,
            (free <= claimed[row, LIKELY]) * taken,
            (free <= claimed[row, POSSIBLE]) * maybe_taken,
            _is_crowded(free, claimed[row, LIKELY], claimed[row, POSSIBLE]) * crowded,
        )


def may_claim_widely(view: View, rows: Ints) -> bool:
    """Whether the pod may hold an IP on each of these nodes, the best first, until kube-scheduler has picked one."""
    ips, best = view.cluster[NodeIps], rows[0]
    if not view.pod.needs_ip:
        return True
    capacity = view.cluster[IpLimits].capacity_for(view.pod.namespace)
    if view.pod.is_in_a_group:  # its claims would all stay open at once
        return bool((capacity[rows] == NO_LIMIT).all())
    free = capacity[best] - ips.used[best] - view.cluster[Cooldowns].ips[best]
    return not _is_crowded(free, view.claimed.ips[best, LIKELY], view.claimed.ips[best, POSSIBLE])


class FreeIp(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = NO_IP, IP_SHORTAGE, CLAIMED_IP, MAYBE_NO_IP, CROWDED

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls() if view.pod.needs_ip else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        ips = view.cluster[NodeIps]
        used, cooling = ips.used, view.cluster[Cooldowns].ips
        if view.victims:  # the pod's claim keeps the IP until it is cool
            used, cooling = used.copy(), np.zeros_like(cooling)
            used[view.rows] -= [sum(victim.needs_ip for victim in victims) for victims in view.victims]
        capacity = view.cluster[IpLimits].capacity_for(view.pod.namespace)
        _judge(view.rows, ips.shortage, capacity, used, cooling, view.claimed.ips, _CODES, verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        cluster, nodes, ips = view.cluster, view.cluster.nodes, view.cluster[NodeIps]
        source, limit = cluster[IpLimits].strictest(nodes.names[row], view.pod.namespace) or ("", Limit(0, ""))
        if verdict is IP_SHORTAGE:
            return Detail(limit.basis, "give the node's subnet more IPs")
        used, most = (
            ips.used[row] + cluster[Cooldowns].ips[row],
            cluster[IpLimits].capacity_for(view.pod.namespace)[row],
        )
        figures = f"{used} of {most} IPs in use" if used <= most else f"{used} pods for {most} IP(s)"
        figures += f" ({source}: {limit.basis})"
        if verdict is NO_IP:
            return Detail(figures, "free a pod IP, or give the node more")
        return Detail(f"{figures}, {view.claimed.ips[row, POSSIBLE]} claimed", "wait a moment")


def ip_holders(cluster: Cluster, pod: Pod, row: int, victims: list[Pod]) -> list[Pod]:
    """Those that must go beside the victims for the pod to have an IP. Any that a budget protects come last."""
    nodes, ips = cluster.nodes, cluster[NodeIps]
    holders = [one for one in nodes.details[row].pods if one.needs_ip and one not in victims]
    lacking = len(holders) + int(cluster.claims.held.ips[row, LIKELY]) + 1 - int(ips.capacity[row])
    if lacking <= 0:
        return []
    able = (one for one in holders if one.priority < pod.priority and not one.is_tied_to_its_node)
    cheapest_first = sorted(able, key=lambda one: (not one.terminating, one.priority, -one.placed_at))
    allowed, violating = cluster.budgets.split(victims + cheapest_first)
    return [one for one in allowed + violating if one not in victims][:lacking]

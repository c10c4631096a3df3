"""No node gets more pods than it has IPs."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, Ints, IntTable, Mask, kernel, unsigned
from extender.features.ips.limit import Limit
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.nodes.nodes import NO_LIMIT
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
    nodes, best = view.cluster.nodes, rows[0]
    if not view.pod.needs_ip:
        return True
    capacity = view.cluster.ips.capacity_for(view.pod.namespace)
    if view.pod.is_in_a_group:  # its claims would all stay open at once
        return bool((capacity[rows] == NO_LIMIT).all())
    free = capacity[best] - nodes.ips_used[best] - view.cluster.cooldowns.ips[best]
    return not _is_crowded(free, view.claimed.ips[best, LIKELY], view.claimed.ips[best, POSSIBLE])


class FreeIp(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = NO_IP, IP_SHORTAGE, CLAIMED_IP, MAYBE_NO_IP, CROWDED

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls() if view.pod.needs_ip else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        nodes = view.cluster.nodes
        used, cooling = nodes.ips_used, view.cluster.cooldowns.ips
        if view.victims:  # the pod's claim keeps the IP until it is cool
            used, cooling = used.copy(), np.zeros_like(cooling)
            used[view.rows] -= [sum(victim.needs_ip for victim in victims) for victims in view.victims]
        capacity = view.cluster.ips.capacity_for(view.pod.namespace)
        _judge(view.rows, nodes.ip_shortage, capacity, used, cooling, view.claimed.ips, _CODES, verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        cluster, nodes = view.cluster, view.cluster.nodes
        source, limit = cluster.ips.strictest(nodes.names[row], view.pod.namespace) or ("", Limit(0, ""))
        if verdict is IP_SHORTAGE:
            return Detail(limit.basis, "give the node's subnet more IPs")
        used, most = nodes.ips_used[row] + cluster.cooldowns.ips[row], cluster.ips.capacity_for(view.pod.namespace)[row]
        figures = f"{used} of {most} IPs in use" if used <= most else f"{used} pods for {most} IP(s)"
        figures += f" ({source}: {limit.basis})"
        if verdict is NO_IP:
            return Detail(figures, "free a pod IP, or give the node more")
        return Detail(f"{figures}, {view.claimed.ips[row, POSSIBLE]} claimed", "wait a moment")

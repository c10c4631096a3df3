"""No node gets more pods than it has IPs."""

from typing import ClassVar, Self

import msgspec

from extender.cluster.claims import LIKELY, POSSIBLE
from extender.jit import Bytes, Ints, IntTable, Mask, kernel, unsigned
from extender.placement.verdict import Detail, Severity, Verdict, verdict
from extender.placement.view import View

NO_IP = verdict(Severity.HARD, "ip", "node(s) had no free pod IP")
IP_SHORTAGE = verdict(Severity.HARD, "ip", "node(s) reported insufficient IPs")
CLAIMED_IP = verdict(Severity.CLAIMED, "ip", NO_IP.reason)
MAYBE_NO_IP = verdict(Severity.MAYBE_HARD, "ip", "node(s) had their last IPs held for pods being placed")
_CODES = IP_SHORTAGE.code, NO_IP.code, CLAIMED_IP.code, MAYBE_NO_IP.code


@kernel
def _judge(
    rows: Ints,
    shortage: Mask,
    capacity: Ints,
    used: Ints,
    cooling: Ints,
    claimed: IntTable,
    codes: tuple[int, int, int, int],
    verdicts: Bytes,
) -> None:
    short, exhausted, taken, maybe_taken = codes
    for offer in range(len(rows)):
        row = unsigned(rows[offer])
        free = capacity[row] - used[row] - cooling[row]
        verdicts[offer] = max(  # products, not branches: the processor cannot guess which nodes fail
            verdicts[offer],
            shortage[row] * short,
            (free <= 0) * exhausted,
            (free <= claimed[row, LIKELY]) * taken,
            (free <= claimed[row, POSSIBLE]) * maybe_taken,
        )


class FreeIp(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = NO_IP, IP_SHORTAGE, CLAIMED_IP, MAYBE_NO_IP

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls() if view.pod.needs_ip else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        nodes, cooling = view.cluster.nodes, view.cluster.cooldowns.ips
        used = nodes.ips_used.copy() if view.victims else nodes.ips_used
        for offer, victims in enumerate(view.victims):
            used[view.rows[offer]] -= sum(victim.needs_ip for victim in victims)
        _judge(view.rows, nodes.ip_shortage, nodes.ip_capacity, used, cooling, view.claimed.ips, _CODES, verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        cluster, nodes = view.cluster, view.cluster.nodes
        if verdict is IP_SHORTAGE:
            return Detail(f"{cluster.config.ip.condition}=False", "give the node's subnet more IPs")
        figures = f"{nodes.ips_used[row] + cluster.cooldowns.ips[row]} of {nodes.ip_capacity[row]} IPs in use"
        if verdict is NO_IP:
            return Detail(figures, "free a pod IP, or give the node more")
        return Detail(f"{figures}, {view.claimed.ips[row, POSSIBLE]} claimed", "wait a moment")

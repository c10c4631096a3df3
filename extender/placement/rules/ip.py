"""No node gets more pods than it has IPs."""

from extender.cluster.claims import LIKELY, POSSIBLE
from extender.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.placement.case import Case
from extender.placement.verdict import Verdict


@kernel
def _judge(rows: Ints, shortage: Mask, capacity: Ints, used: Ints, claimed: Ints, verdicts: Bytes) -> None:
    for offer in range(len(rows)):
        row = unsigned(rows[offer])
        free = capacity[row] - used[row]
        verdicts[offer] = max(  # products, not branches: the processor cannot guess which nodes fail
            shortage[row] * Verdict.IP_SHORTAGE.value,
            (free <= 0) * Verdict.NO_IP.value,
            (free <= claimed[row, LIKELY]) * Verdict.CLAIMED_IP.value,
            (free <= claimed[row, POSSIBLE]) * Verdict.MAYBE_NO_IP.value,
        )


def judge(case: Case, verdicts: Bytes) -> None:
    """The first rule to run, so it need not compare with earlier verdicts."""
    if case.pod.needs_ip:
        nodes = case.cluster.nodes
        _judge(case.rows, nodes.ip_shortage, nodes.ip_capacity, nodes.ips_used, case.cluster.claims.ips, verdicts)

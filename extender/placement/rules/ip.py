"""No node gets more pods than it has IPs."""

from extender.cluster.claims import LIKELY, POSSIBLE
from extender.jit import Bytes, Ints, Mask, kernel
from extender.placement.case import Case
from extender.placement.verdict import Verdict


@kernel
def _judge(rows: Ints, shortage: Mask, capacity: Ints, used: Ints, claimed: Ints, verdicts: Bytes) -> None:
    for offer, row in enumerate(rows):
        free = capacity[row] - used[row]
        if shortage[row]:
            verdicts[offer] = Verdict.IP_SHORTAGE.value
        elif free <= 0:
            verdicts[offer] = Verdict.NO_IP.value
        elif free <= claimed[row, LIKELY]:
            verdicts[offer] = Verdict.CLAIMED_IP.value
        elif free <= claimed[row, POSSIBLE]:
            verdicts[offer] = Verdict.MAYBE_NO_IP.value


def judge(case: Case, verdicts: Bytes) -> None:
    """The first rule to run, so it need not compare with earlier verdicts."""
    if case.pod.needs_ip:
        nodes = case.cluster.nodes
        _judge(case.rows, nodes.ip_shortage, nodes.ip_capacity, nodes.ips_used, case.cluster.claims.ips, verdicts)

"""What a rule can say about a node."""

from enum import IntEnum

import numpy as np

from extender.jit import Bytes, Ints, kernel


class Verdict(IntEnum):
    """Ordered by weight: a node keeps the gravest verdict it gets, and a unit is as good as its best node."""

    OK = 0
    # Objections that come from open claims alone, and may vanish when those settle.
    MAYBE_HOT = 1
    MAYBE_NO_IP = 2
    CLAIMED_HOT = 3
    CLAIMED_IP = 4
    # Objections that stand.
    EVICTED_FROM = 5
    HOT = 6
    NO_CACHE = 7
    NO_IP = 8
    IP_SHORTAGE = 9
    OUT_OF_STOCK = 10
    LATER_UNIT = 11
    UNIT_FULL = 12
    MISSING_LABEL = 13
    OUTSIDE_UNITS = 14

    @property
    def rule(self) -> str:
        return _WORDING[self][0]

    @property
    def reason(self) -> str:
        """A fixed phrase, because kube-scheduler counts equal strings into the pod's event."""
        return _WORDING[self][1]


_KINDS = len(Verdict)


@kernel
def count_verdicts(verdicts: Bytes) -> Ints:
    counts = np.zeros(_KINDS, np.int64)
    for verdict in verdicts:
        counts[verdict] += 1
    return counts


_HOT = "load", "node(s) were above the load threshold"
_NO_IP = "ip", "node(s) had no free pod IP"
_WORDING = {
    Verdict.OK: ("", ""),
    Verdict.MAYBE_HOT: _HOT,
    Verdict.MAYBE_NO_IP: ("ip", "node(s) had their last IPs held for pods being placed"),
    Verdict.CLAIMED_HOT: _HOT,
    Verdict.CLAIMED_IP: _NO_IP,
    Verdict.EVICTED_FROM: ("load", "node(s) were just relieved of this workload"),
    Verdict.HOT: _HOT,
    Verdict.NO_CACHE: ("cache", "node(s) lacked the required dataset cache"),
    Verdict.NO_IP: _NO_IP,
    Verdict.IP_SHORTAGE: ("ip", "node(s) reported insufficient IPs"),
    Verdict.OUT_OF_STOCK: ("policy", "node(s) were out of stock for the compute class"),
    Verdict.LATER_UNIT: ("policy", "node(s) came after the ResourcePolicy unit to be tried first"),
    Verdict.UNIT_FULL: ("policy", "node(s) were in a ResourcePolicy unit at its cap"),
    Verdict.MISSING_LABEL: ("policy", "node(s) were refused as the pod lacks a label in matchLabelKeys"),
    Verdict.OUTSIDE_UNITS: ("policy", "node(s) were in no unit of the pod's ResourcePolicy"),
}

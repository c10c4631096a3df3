"""What a rule can say about a node. In an array it is one byte: the severity, then the number of the reason."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from extender.base.jit import Bytes, kernel

_REASON_BITS = 5

OK = 0
CODES = 256


class Severity(IntEnum):
    """A node keeps the gravest verdict that it gets, and a unit is as good as its best node."""

    NONE = 0
    MAYBE_SOFT = 1  # only if claims that may go elsewhere come here, and by an estimate: worth a wait, not a refusal
    MAYBE_HARD = 2  # likewise, but over a limit: the pod is put on hold
    CLAIMED = 3  # by claims alone, so it may yet vanish
    SOFT = 4
    HARD = 5
    UNIT = 6  # the node's unit is closed to the pod
    OUTSIDE = 7


@dataclass(frozen=True, slots=True)
class Verdict:
    code: int  # holds within one process, so kernels take it as an argument
    rule: str
    reason: str  # a fixed phrase, because kube-scheduler counts equal strings into the pod's event


class Detail(NamedTuple):
    """A verdict on one node, for a person."""

    figures: str
    remedy: str


VERDICTS: dict[int, Verdict] = {}


def verdict(severity: Severity, rule: str, reason: str) -> Verdict:
    code = next(code for code in range(severity << _REASON_BITS, severity + 1 << _REASON_BITS) if code not in VERDICTS)
    VERDICTS[code] = Verdict(code, rule, reason)
    return VERDICTS[code]


def severity_of(code: int) -> int:
    return code >> _REASON_BITS


@kernel
def waive(verdicts: Bytes, severity: int) -> Bytes:
    """A copy, in which the nodes with a verdict of this severity or a milder one pass."""
    waived = np.empty_like(verdicts)
    for offer in range(len(verdicts)):
        waived[offer] = verdicts[offer] * (verdicts[offer] >> _REASON_BITS > severity)
    return waived


@kernel
def mildest(verdicts: Bytes) -> int:
    best = CODES - 1
    for code in verdicts:
        best = min(best, code)
    return best

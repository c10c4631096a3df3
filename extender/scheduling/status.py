"""What a rule can say about a node. In an array it is one byte: the severity, then the number of the reason."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from extender.base.jit import Bytes, Mask, kernel

_REASON_BITS = 5

OK = 0
CODES = 256


class Severity(IntEnum):
    """A node keeps the gravest status that it gets, and a unit is as good as its best node."""

    NONE = 0
    MAYBE_SOFT = 1  # only if reservations that may go elsewhere come here, and by an estimate: worth a wait
    MAYBE_HARD = 2  # likewise, but over a limit: the pod is put on hold
    RESERVED = 3  # by reservations alone, so it may yet vanish
    SOFT = 4
    HARD = 5
    UNIT = 6  # the node's unit is closed to the pod
    OUTSIDE = 7


@dataclass(frozen=True, slots=True)
class Status:
    code: int  # holds within one process, so kernels take it as an argument
    rule: str
    reason: str  # a fixed phrase, because kube-scheduler counts equal strings into the pod's event

    def give(self, statuses: Bytes, where: Mask | bool = True) -> None:
        """A node that has a graver one keeps it."""
        np.maximum(statuses, where * np.uint8(self.code), out=statuses)


class Detail(NamedTuple):
    """A status on one node, for a person."""

    figures: str
    remedy: str


STATUSES: dict[int, Status] = {}


def status(severity: Severity, rule: str, reason: str, *, wins_ties: bool = False) -> Status:
    """`wins_ties` is for a reason that a person should see before the others of its severity."""
    codes = range((severity << _REASON_BITS) + 20 * wins_ties, severity + 1 << _REASON_BITS)
    code = next(code for code in codes if code not in STATUSES)
    STATUSES[code] = Status(code, rule, reason)
    return STATUSES[code]


def severity_of(code: int) -> int:
    return code >> _REASON_BITS


@kernel
def waive(statuses: Bytes, severity: int) -> Bytes:
    """A copy, in which the nodes with a status of this severity or a milder one pass."""
    waived = np.empty_like(statuses)
    for index in range(len(statuses)):
        waived[index] = statuses[index] * (statuses[index] >> _REASON_BITS > severity)
    return waived


@kernel
def mildest(statuses: Bytes) -> int:
    best = CODES - 1
    for code in statuses:
        best = min(best, code)
    return best

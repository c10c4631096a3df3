"""A node that our watch has not shown yet may have an IP limit, and may belong to any unit."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View

UNSEEN = verdict(Severity.MAYBE_HARD, "source", "node(s) were not yet known to the extender")
UNSEEN_FOR_SURE = verdict(Severity.HARD, "source", UNSEEN.reason)  # when the pod is about to be bound, or to preempt


@kernel
def _lacks_any(rows: Ints, present: Mask) -> bool:
    count = 0
    for row in rows:
        count += present[unsigned(row)]
    return count < len(rows)


class SeenNode(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = UNSEEN, UNSEEN_FOR_SURE

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        cluster = view.cluster
        if cluster.is_watched and _lacks_any(view.rows, cluster.nodes.present):
            return cls() if view.pod.needs_ip or cluster.policies.governing(view.pod) else None
        return None

    def judge(self, view: View, verdicts: Bytes) -> None:
        refusal = UNSEEN_FOR_SURE if view.limits_only else UNSEEN
        np.maximum(verdicts, ~view.cluster.nodes.present[view.rows] * np.uint8(refusal.code), out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail("", "wait a moment")

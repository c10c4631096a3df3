"""The room that a pod has preempted for stays its own.

kube-scheduler holds that room too, but drops the nomination if we refuse the pod, as while its IP cools, and it then
finds no victim.
"""

from collections import Counter
from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.reservations.claims import Stage

ROOM_HELD = verdict(Severity.HARD, "preemption", "node(s) had their room held for a pod that has preempted")


class HeldRoom(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = (ROOM_HELD,)

    rows: set[int]

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        if view.is_binding or not (nominated := view.cluster.claims.nominated):
            return None
        # Any other nomination is kube-scheduler's to keep, and one with several nodes is a moment old.
        holds = (one for one in nominated.values() if one.victims and len(one.rows) == 1)
        rows = {int(one.rows[0]) for one in holds if one is not view.own_claim and one not in view.outranked}
        return cls(rows) if rows else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        nodes, coming = view.cluster.nodes, {row: Counter(view.pod.demand.requests) for row in self.rows}
        for claim in view.claims():
            if claim.rows[0] in self.rows and (len(claim.rows) == 1 or claim.stage is not Stage.NOMINATED):
                coming[int(claim.rows[0])].update(claim.pod.demand.requests)
        for offer in np.flatnonzero(np.isin(view.rows, list(self.rows))).tolist():
            row = int(view.rows[offer])
            wanted = coming[row]
            for victim in view.victims[offer] if view.victims else ():
                wanted.subtract(victim.demand.requests)
            asked = (name for name, amount in view.pod.demand.requests.items() if amount)
            if any(nodes.requested[name][row] + wanted[name] > nodes.allocatable[name][row] for name in asked):
                verdicts[offer] = max(verdicts[offer], ROOM_HELD.code)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail("", "wait for that pod to be placed")

"""The room that a pod has preempted for stays its own.

kube-scheduler holds that room too, but drops the nomination if we reject the pod, as while its IP cools, and it then
finds no victim.
"""

from collections import Counter
from typing import Self

import numpy as np

from extender.base.jit import Bytes
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Rule
from extender.scheduling.status import Severity, status
from extender.state import Stage

ROOM_HELD = status(Severity.HARD, "preemption", "node(s) had their room held for a pod that has preempted")


class HeldRoom(Rule, frozen=True):
    statuses = (ROOM_HELD,)
    remedy = "wait for that pod to be placed"

    rows: set[int]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        if context.is_binding or not (nominated := context.cluster.reservations.nominated):
            return None
        # Any other nomination is kube-scheduler's to keep, and one with several nodes is a moment old.
        holds = (one for one in nominated.values() if one.victims and len(one.rows) == 1)
        rows = {int(one.rows[0]) for one in holds if one not in context.uncounted()}
        return cls(rows) if rows else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        nodes, coming = context.cluster.nodes, {row: Counter(context.pod.resources.requests) for row in self.rows}
        for reservation in context.reservations():
            is_undecided = len(reservation.rows) > 1 and reservation.stage is Stage.NOMINATED
            if reservation.rows[0] in self.rows and not is_undecided:
                coming[int(reservation.rows[0])].update(reservation.pod.resources.requests)
        for index in np.flatnonzero(np.isin(context.rows, list(self.rows))).tolist():
            row = int(context.rows[index])
            wanted = coming[row]
            for victim in context.victims[index] if context.victims else ():
                wanted.subtract(victim.resources.requests)
            asked = (name for name, amount in context.pod.resources.requests.items() if amount)
            if any(nodes.requested[name][row] + wanted[name] > nodes.allocatable[name][row] for name in asked):
                statuses[index] = max(statuses[index], ROOM_HELD.code)

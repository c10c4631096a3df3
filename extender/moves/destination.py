"""A replacement goes where we planned, and back to its old node last. Its place there is held until it exists."""

from collections import Counter, defaultdict
from typing import Self

import numpy as np

from extender.base.jit import Bytes, Floats, Ints
from extender.moves.machine import OPEN
from extender.moves.move import Move
from extender.scheduling import Rule, SchedulingContext, Scorer, Severity
from extender.scheduling.status import status
from extender.state import Cluster, Pod, Reservation

HELD = status(Severity.SOFT, "moves", "node(s) had their room held for a pod that is being moved")
_NO_ROW = -1
_HELD_SECONDS = 30  # a ReplicaSet takes milliseconds, unless a quota stops it


class HeldDestinations:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._trials: dict[Move, Reservation] = {}
        cluster.advanced.subscribe(self._advance)

    def hold(self, move: Move, trial: Reservation) -> None:
        self._trials[move] = trial

    def _advance(self, now: float) -> None:
        self._trials = {move: trial for move, trial in self._trials.items() if self._lasts(move, trial, now)}

    def _lasts(self, move: Move, trial: Reservation, now: float) -> bool:
        is_awaited = move.phase in OPEN and not move.replacement and now < move.at + _HELD_SECONDS
        return is_awaited and self._cluster.nodes.row_of.get(move.destination) == trial.rows[0]

    def against(self, pod: Pod | None, now: float) -> list[Reservation]:
        """But for its own workload's, and those whose replacement has a reservation of its own by now."""
        if not self._trials:
            return []
        reserved = Counter(one.pod.workload for one in self._cluster.reservations.open.values())
        held = []
        for move, trial in self._trials.items():
            if self._lasts(move, trial, now) and not (pod and pod.workload == move.workload):
                reserved[move.workload] -= 1
                held += [trial] * (reserved[move.workload] < 0)
        return held


class HeldRequests(Rule, frozen=True):
    """IPs, load and a unit's places count the held room by themselves. Requests are kube-scheduler's, which cannot."""

    relaxes = True
    statuses = (HELD,)
    remedy = "wait a moment"

    held: list[Reservation]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        return cls(held) if (held := context.cluster[HeldDestinations].against(context.pod, context.now)) else None

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        nodes, asked = context.cluster.nodes, context.pod.resources.requests
        coming = defaultdict[int, Counter[str]](lambda: Counter(asked))
        for trial in self.held:
            coming[int(trial.rows[0])].update(trial.pod.resources.requests)
        full = [
            row
            for row, wanted in coming.items()
            if any(
                asked[one] and nodes.requested[one][row] + wanted[one] > nodes.allocatable[one][row] for one in asked
            )
        ]
        HELD.give(statuses, np.isin(context.rows, full))


class PlannedDestination(Scorer, frozen=True):
    name = "rebalancing"

    destination: int
    source: int

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        if context.move is None:
            return None
        row_of = context.cluster.nodes.row_of
        return cls(row_of.get(context.move.destination, _NO_ROW), row_of.get(context.move.source, _NO_ROW))

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = rows == self.source
        costs -= rows == self.destination

"""Room held for pods that passed filter and that the watch does not show bound yet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from extender.cluster.pods import Pod
from extender.cluster.policy import Seat
from extender.jit import Floats, Ints, kernel

# The second index of the claim columns.
POSSIBLE = 0  # every claim that includes the node
LIKELY = 1  # for IPs, the claims on this node alone; for load, those that rank it first


class Stage(Enum):
    OFFERED = auto()  # kube-scheduler is choosing among the rows
    BINDING = auto()  # a binding was sent, and its outcome is not known
    BOUND = auto()  # the API server has the binding; only our watch is behind


@dataclass(slots=True, eq=False)
class Claim:
    pod: Pod
    rows: Ints  # the likeliest first
    seat: Seat | None
    made_at: float
    stage: Stage = Stage.OFFERED


@kernel
def _count(rows: Ints, ip: int, cpu: float, memory: float, ips: Ints, load: Floats) -> None:
    for row in rows:
        ips[row, POSSIBLE] += ip
        load[row, POSSIBLE, 0] += cpu
        load[row, POSSIBLE, 1] += memory
    load[rows[0], LIKELY, 0] += cpu
    load[rows[0], LIKELY, 1] += memory
    if len(rows) == 1:
        ips[rows[0], LIKELY] += ip


class Claims:
    def __init__(self, rows: int) -> None:
        self.open: dict[str, Claim] = {}  # by pod UID
        self.ips = np.zeros((rows, 2), np.int64)
        self.load = np.zeros((rows, 2, 2))
        self.on_change: Callable[[], None] = lambda: None
        self._last_landing = (0.0, 0.0)  # when that claim was made, and when it landed

    def _apply(self, claim: Claim, sign: int) -> None:
        pod = claim.pod
        cpu, memory = pod.demand.estimate
        _count(claim.rows, sign * pod.needs_ip, sign * cpu, sign * memory, self.ips, self.load)
        if claim.seat:
            claim.seat.policy.count_claim(claim.seat.position, pod, sign)

    def put(self, claim: Claim) -> None:
        """A pod holds one claim at most."""
        self.release(claim.pod.uid)
        self.open[claim.pod.uid] = claim
        self._apply(claim, 1)

    def release(self, uid: str) -> Claim | None:
        if claim := self.open.pop(uid, None):
            self._apply(claim, -1)
            self.on_change()
        return claim

    def confirm(self, claim: Claim) -> None:
        claim.stage = Stage.BOUND
        self.on_change()

    def land(self, uid: str, now: float) -> Claim | None:
        if claim := self.release(uid):
            self._last_landing = claim.made_at, now
        return claim

    @contextmanager
    def set_aside(self, uid: str) -> Iterator[Claim | None]:
        """Count as if the pod had no claim, so that it never stands in its own way."""
        claim = self.open.get(uid)
        if claim:
            self._apply(claim, -1)
        try:
            yield claim
        finally:
            if claim:
                self._apply(claim, 1)

    def newest_unsettled(self) -> float:
        """When the latest claim whose outcome is still open was made."""
        unsettled = (claim.made_at for claim in reversed(self.open.values()) if claim.stage is not Stage.BOUND)
        return next(unsettled, -np.inf)

    def overdue(self, now: float, expiry: float) -> list[Claim]:
        """kube-scheduler sends bindings in order, so a claim is not late while older ones are landing."""
        made_at, landed_at = self._last_landing
        queued_from = made_at if now - landed_at < expiry else np.inf
        return [claim for claim in self.open.values() if claim.made_at < min(now - expiry, queued_from)]

"""Room held for pods that passed filter and that the watch does not show bound yet."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile

import numpy as np

from extender.base.jit import FloatCube, Ints, IntTable, kernel
from extender.base.signals import Signal
from extender.state.nodes.columns import ByResource
from extender.state.nodes.rows import Rows
from extender.state.pods.demand import Load
from extender.state.pods.pods import Pod
from extender.state.pods.spread import Spread
from extender.state.units.policy import Seat

# The second index of the claim columns.
POSSIBLE = 0  # every claim that includes the node
LIKELY = 1  # for IPs, the claims on this node alone; otherwise, those that rank it first


class Stage(Enum):
    """docs/architecture.md has the life cycle."""

    NOMINATED = auto()  # the pod awaits its victims' room; it counts only against pods that do not outrank it
    OFFERED = auto()  # kube-scheduler is choosing among the rows
    CHOSEN = auto()  # it has chosen, and binds once the pod's volumes are there
    BINDING = auto()  # our bind verb is at work
    IN_DOUBT = auto()  # a binding was sent and got no clear answer, so it may yet land
    BOUND = auto()  # the API server has the binding; only our watch is behind


@dataclass(slots=True, eq=False)
class Claim:
    pod: Pod
    rows: Ints  # the likeliest first
    seat: Seat | None
    load: Load
    made_at: float
    stage: Stage = Stage.OFFERED
    lasts_until: float = 0.0  # it does not lapse before this
    version: str = ""  # of the pod; the only one on which our binding can land
    victims: frozenset[str] = frozenset()  # the UIDs of those that kube-scheduler may be preempting for it

    @property
    def is_committed(self) -> bool:
        """It is the only record of a binding, so no other claim may take its place."""
        return self.stage in (Stage.BINDING, Stage.IN_DOUBT, Stage.BOUND)


@kernel
def _count(rows: Ints, sign: int, needs_ip: bool, load: Load, pods: IntTable, ips: IntTable, loads: FloatCube) -> None:
    for row in rows:
        pods[row, POSSIBLE] += sign
        ips[row, POSSIBLE] += sign * needs_ip
        for resource in range(2):
            loads[row, POSSIBLE, resource] += sign * load[resource]
    pods[rows[0], LIKELY] += sign
    ips[rows[0], LIKELY] += sign * needs_ip * (len(rows) == 1)
    for resource in range(2):
        loads[rows[0], LIKELY, resource] += sign * load[resource]


class Claimed:
    """What a set of claims holds on each node."""

    def __init__(self, capacity: int) -> None:
        self.pods = np.zeros((capacity, 2), np.int64)
        self.ips = np.zeros((capacity, 2), np.int64)
        self.load = np.zeros((capacity, 2, 2))
        self.extended = ByResource(capacity)  # on the likeliest node

    def count(self, claim: Claim, sign: int) -> None:
        _count(claim.rows, sign, claim.pod.needs_ip, claim.load, self.pods, self.ips, self.load)
        if extended := claim.pod.demand.extended:
            self.extended.add(claim.rows[0], extended, sign)

    def supposing(self, changes: Iterable[tuple[Claim, int]]) -> "Claimed":
        """A copy, with each claim added or, for a sign of -1, taken away."""
        twin = copy.copy(self)
        vars(twin).update({name: column.copy() for name, column in vars(self).items()})
        for claim, sign in changes:
            twin.count(claim, sign)
        return twin


class Claims:
    def __init__(self, rows: Rows, spread: Spread) -> None:
        self.open: dict[str, Claim] = {}  # by pod UID
        self.nominated: dict[str, Claim] = {}  # those at that stage
        self.held = Claimed(rows.capacity)
        self.settled: Signal[[]] = Signal()  # a claim has ended, or its outcome has become known
        self._spread = spread
        self._last_landing = (0.0, 0.0)  # when that claim was made, and when it landed
        rows.keep(self.held)

    def _apply(self, claim: Claim, sign: int) -> None:
        self.held.count(claim, sign)
        if claim.pod.peers:
            self._spread.count(claim.pod.peers, int(claim.rows[0]), sign)
        if claim.seat:
            claim.seat.policy.count_claim(claim.seat.position, claim.pod, sign)
        if claim.stage is Stage.NOMINATED:
            if sign > 0:
                self.nominated[claim.pod.uid] = claim
            else:
                del self.nominated[claim.pod.uid]

    def put(self, claim: Claim) -> None:
        """A pod holds one claim at most."""
        self.release(claim.pod.uid)
        self.open[claim.pod.uid] = claim
        self._apply(claim, 1)

    def release(self, uid: str) -> Claim | None:
        if claim := self.open.pop(uid, None):
            self._apply(claim, -1)
            self.settled.emit()
        return claim

    def is_open(self, claim: Claim) -> bool:
        return self.open.get(claim.pod.uid) is claim

    def change(self, claim: Claim, stage: Stage, rows: Ints, seat: Seat | None) -> None:
        self._apply(claim, -1)
        claim.stage, claim.rows, claim.seat = stage, rows, seat
        self._apply(claim, 1)
        self.settled.emit()

    def confirm(self, claim: Claim) -> None:
        claim.stage = Stage.BOUND
        self.settled.emit()

    def land(self, uid: str, now: float) -> Claim | None:
        if claim := self.release(uid):
            self._last_landing = claim.made_at, now
        return claim

    def unsettled(self, since: float) -> Iterator[Claim]:
        """The claims made after that time which may narrow or end at any moment, the newest first."""
        recent = takewhile(lambda claim: claim.made_at > since, reversed(self.open.values()))
        return (claim for claim in recent if claim.stage in (Stage.OFFERED, Stage.BINDING))

    def overdue(self, now: float, expiry: float) -> list[Claim]:
        """kube-scheduler sends bindings in order, so a claim is not late while older ones are landing."""
        made_at, landed_at = self._last_landing
        queued_from = made_at if now - landed_at < expiry else np.inf
        late = (claim for claim in self.open.values() if claim.made_at < min(now - expiry, queued_from))
        return [
            one for one in late if one.stage in (Stage.OFFERED, Stage.CHOSEN, Stage.BOUND) and one.lasts_until < now
        ]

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
from extender.state.pods.index import PodIndex
from extender.state.pods.pods import Pod
from extender.state.pods.resources import Load
from extender.state.units.policy import PolicyUnit
from extender.state.usage.estimates import doubt_about

# The second index of the reservation columns.
POSSIBLE = 0  # every reservation that includes the node
LIKELY = 1  # for IPs, the reservations on this node alone; otherwise, those that rank it first


class Stage(Enum):
    """docs/architecture.md has the life cycle."""

    NOMINATED = auto()  # the pod awaits its victims' room; it counts only against pods that do not outrank it
    OFFERED = auto()  # kube-scheduler is choosing among the rows
    CHOSEN = auto()  # it has chosen, and binds once the pod's volumes are there
    BINDING = auto()  # our bind verb is at work
    IN_DOUBT = auto()  # a binding was sent and got no clear answer, so it may yet land
    BOUND = auto()  # the API server has the binding; only our watch is behind


@dataclass(slots=True, eq=False)
class Reservation:
    pod: Pod
    rows: Ints  # the likeliest first
    unit: PolicyUnit | None
    load: Load
    made_at: float
    stage: Stage = Stage.OFFERED
    lasts_until: float = 0.0  # it does not lapse before this
    version: str = ""  # of the pod; the only one on which our binding can land
    victims: frozenset[str] = frozenset()  # the UIDs of those that kube-scheduler may be preempting for it

    @property
    def is_committed(self) -> bool:
        """It is the only record of a binding, so no other reservation may take its place."""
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


class Reserved:
    """What a set of reservations holds on each node."""

    def __init__(self, capacity: int) -> None:
        self.pods = np.zeros((capacity, 2), np.int64)
        self.ips = np.zeros((capacity, 2), np.int64)
        self.load = np.zeros((capacity, 2, 2))
        self.doubt = np.zeros((capacity, 3))  # on the likeliest node
        self.extended = ByResource(capacity)  # likewise
        self.batch = np.zeros((capacity, 2))  # on each of its nodes

    def count(self, reservation: Reservation, sign: int) -> None:
        _count(reservation.rows, sign, reservation.pod.needs_ip, reservation.load, self.pods, self.ips, self.load)
        self.doubt[reservation.rows[0]] += np.multiply(doubt_about(reservation.pod, reservation.load), sign)
        if reservation.pod.is_batch:
            self.batch[reservation.rows] += np.multiply(reservation.pod.resources.batch, sign)
        if extended := reservation.pod.resources.extended:
            self.extended.add(reservation.rows[0], extended, sign)

    def supposing(self, changes: Iterable[tuple[Reservation, int]]) -> "Reserved":
        """A copy, with each reservation added or, for a sign of -1, taken away."""
        twin = copy.copy(self)
        vars(twin).update({name: column.copy() for name, column in vars(self).items()})
        for reservation, sign in changes:
            twin.count(reservation, sign)
        return twin


class Reservations:
    def __init__(self, rows: Rows, pod_index: PodIndex) -> None:
        self.open: dict[str, Reservation] = {}  # by pod UID
        self.nominated: dict[str, Reservation] = {}  # those at that stage
        self.held = Reserved(rows.capacity)
        self.settled: Signal[[]] = Signal()  # a reservation has ended, or its outcome has become known
        self._pod_index = pod_index
        self._last_landing = (0.0, 0.0)  # when that reservation was made, and when it landed
        rows.keep(self.held)

    def _apply(self, reservation: Reservation, sign: int) -> None:
        self.held.count(reservation, sign)
        self._pod_index.count(reservation.pod, int(reservation.rows[0]), sign)
        if reservation.unit:
            reservation.unit.policy.count_reservation(reservation.unit.position, reservation.pod, sign)
        if reservation.stage is Stage.NOMINATED:
            if sign > 0:
                self.nominated[reservation.pod.uid] = reservation
            else:
                del self.nominated[reservation.pod.uid]

    def put(self, reservation: Reservation) -> None:
        """A pod holds one reservation at most."""
        self.release(reservation.pod.uid)
        self.open[reservation.pod.uid] = reservation
        self._apply(reservation, 1)

    def release(self, uid: str) -> Reservation | None:
        if reservation := self.open.pop(uid, None):
            self._apply(reservation, -1)
            self.settled.emit()
        return reservation

    def is_open(self, reservation: Reservation) -> bool:
        return self.open.get(reservation.pod.uid) is reservation

    def change(self, reservation: Reservation, stage: Stage, rows: Ints, unit: PolicyUnit | None) -> None:
        self._apply(reservation, -1)
        reservation.stage, reservation.rows, reservation.unit = stage, rows, unit
        self._apply(reservation, 1)
        self.settled.emit()

    def confirm(self, reservation: Reservation) -> None:
        reservation.stage = Stage.BOUND
        self.settled.emit()

    def land(self, uid: str, now: float) -> Reservation | None:
        if reservation := self.release(uid):
            self._last_landing = reservation.made_at, now
        return reservation

    def unsettled(self, since: float) -> Iterator[Reservation]:
        """The reservations made after that time which may narrow or end at any moment, the newest first."""
        recent = takewhile(lambda reservation: reservation.made_at > since, reversed(self.open.values()))
        return (reservation for reservation in recent if reservation.stage in (Stage.OFFERED, Stage.BINDING))

    def overdue(self, now: float, expiry: float) -> list[Reservation]:
        """kube-scheduler sends bindings in order, so a reservation is not late while older ones are landing."""
        made_at, landed_at = self._last_landing
        queued_from = made_at if now - landed_at < expiry else np.inf
        late = (one for one in self.open.values() if one.made_at < min(now - expiry, queued_from))
        lapsing = Stage.OFFERED, Stage.CHOSEN, Stage.BOUND
        return [one for one in late if one.stage in lapsing and one.lasts_until < now]

"""The question put to the rules: a pod, the nodes on offer, the time, and what to suppose."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from extender.base.jit import FloatTable, Ints
from extender.kube.selectors import Selector, matches
from extender.state import ZONE_LABEL, Cluster, Load, Pod, PolicyUnit, Reservation, Reserved, Stage
from extender.state.pods.index import ORDINAL_LABELS
from extender.state.profiles import SchedulerProfile


class History(NamedTuple):
    """The rejections by which filter has steered kube-scheduler for this pod."""

    probed_at: float | None = None  # when we rejected its nominated node, to be shown the others
    preemption_asked_at: float | None = None  # when we first refused it so that it would preempt


class Replaced(Protocol):
    """A pod that we are moving."""

    source: str
    destination: str  # as planned for its replacement
    load: Load


@dataclass(slots=True)
class SchedulingContext:
    """Rules read reservations, room and peers from here, so that they see the suppositions. It holds for one moment."""

    cluster: Cluster
    pod: Pod
    rows: Ints  # the nodes on offer; an evaluation's arrays follow this order
    now: float
    history: History | None = None  # None unless a rejection can steer kube-scheduler, as in filter
    move: Replaced | None = None  # the move that the pod completes
    tried: Sequence[str] = ()  # the nodes that we sent the pod to before, where it was not bound
    promised: PolicyUnit | None = None  # by filter, which has passed over the earlier units
    limits_only: bool = False  # count only hard rules and reservations whose node is known, and rank nothing
    is_ranked: bool = True  # unless the caller picks among those that pass
    is_binding: bool = False  # filter has let the pod past the nominated pods of its own priority
    trials: Sequence[Reservation] = ()  # suppose these reservations too
    leaving: Collection[Pod] = ()  # suppose that these pods are terminating
    victims: Sequence[Collection[Pod]] = ()  # for each offered node, suppose these gone and all IPs cool

    load: Load = field(init=False)  # what the pod will probably use
    own_reservation: Reservation | None = field(init=False)  # never counted, so that the pod is not in its own way
    outranked: list[Reservation] = field(init=False)  # of nominated pods that must give way; never counted either
    reserved: Reserved = field(init=False)
    profile: SchedulerProfile = field(init=False)
    load_shares: tuple[Ints, FloatTable] | None = field(init=False, default=None)  # as last worked out

    def __post_init__(self) -> None:
        reservations = self.cluster.reservations
        self.profile = self.cluster.profiles[self.pod.scheduler]
        self.load = self.cluster.estimates.of(self.pod, self.now)
        self.own_reservation = reservations.open.get(self.pod.uid)
        self.outranked = [one for one in reservations.nominated.values() if self._outranks(one.pod)]
        supposes = self.own_reservation or self.outranked or self.trials
        self.reserved = reservations.held.supposing(self.changes()) if supposes else reservations.held

    def _outranks(self, other: Pod) -> bool:
        """Among nominated pods of one priority the oldest wins, or each would keep the other out."""
        pod = self.pod
        if pod.is_batch and not other.is_batch:
            return False
        if pod.priority != other.priority or pod.uid == other.uid:
            return pod.priority > other.priority
        is_nominated = self.own_reservation is not None and self.own_reservation.stage is Stage.NOMINATED
        return self.is_binding or (is_nominated and (pod.created, pod.uid) < (other.created, other.uid))

    def uncounted(self) -> list[Reservation]:
        return [self.own_reservation, *self.outranked] if self.own_reservation else self.outranked

    def changes(self) -> Iterator[tuple[Reservation, int]]:
        """To the cluster's reservations: 1 for each that is supposed, and -1 for each that does not count."""
        yield from ((reservation, -1) for reservation in self.uncounted())
        yield from ((trial, 1) for trial in self.trials)

    def reservations(self) -> list[Reservation]:
        uncounted = self.uncounted()
        return [one for one in (*self.cluster.reservations.open.values(), *self.trials) if one not in uncounted]

    def has_room(self, unit: PolicyUnit, *, with_reserved: bool = True, without: Collection[Pod] = ()) -> bool:
        gone = [*without, *(self.leaving if unit.policy.spec.ignore_terminating_pod else ())]
        gone += [reservation.pod for reservation in self.uncounted()]
        tried = [trial.pod for trial in self.trials if trial.unit == unit and with_reserved]
        return unit.policy.has_room(unit.position, self.pod, with_reserved=with_reserved, without=gone, beside=tried)

    def by_row(self, rows: Sequence[int]) -> Ints:
        return np.bincount(np.asarray(rows, np.int64), minlength=self.cluster.rows.capacity)

    def pods_by_row(self, namespaces: Collection[str], selector: Selector, *, with_terminating: bool) -> Ints:
        """Those that match, bound or reserved."""

        def is_match(pod: Pod) -> bool:
            is_counted = pod.namespace in namespaces and (with_terminating or not pod.terminating)
            return is_counted and matches(selector, pod.labels)

        cluster = self.cluster
        if ORDINAL_LABELS.isdisjoint(one.key for one in selector):
            counts = self.by_row(cluster.pod_index.matching(namespaces, selector, with_terminating=with_terminating))
        else:
            rows = [pod.row for name in namespaces for pod in cluster.pods_in.get(name, ()) if is_match(pod)]
            counts = self.by_row(
                rows + [one.rows[0] for one in cluster.reservations.open.values() if is_match(one.pod)]
            )
        for reservation, sign in self.changes():
            counts[reservation.rows[0]] += sign * is_match(reservation.pod)
        for pod in () if with_terminating else self.leaving:
            counts[pod.row] -= is_match(pod)
        return counts

    def peers_in_zone(self, peers: Ints) -> Ints:
        """By row, the sum over its zone of what `peers_by_row` gives."""
        zones = self.cluster.nodes.labels.codes(ZONE_LABEL)
        return np.bincount(zones, peers).astype(np.int64)[zones]

    def peers_by_row(self) -> Ints:
        peers = self.pod.peers
        assert peers
        counts = self.by_row(self.cluster.pod_index.replicas.get(peers.workload, {}).get(peers.revision, ()))
        for reservation, sign in self.changes():
            counts[reservation.rows[0]] += sign * (reservation.pod.peers == peers)
        for pod in self.leaving:
            counts[pod.row] -= pod.peers == peers and not pod.terminating
        return counts

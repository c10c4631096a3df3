"""The question put to the rules: a pod, the nodes on offer, the time, and what to suppose."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from extender.base.jit import Ints
from extender.state.cluster import Cluster
from extender.state.nodes.nodes import ZONE_LABEL
from extender.state.pods.demand import Load
from extender.state.pods.pods import Pod
from extender.state.reservations.claims import Claim, Claimed, Stage
from extender.state.units.policy import Seat


class History(NamedTuple):
    """The refusals by which filter has steered kube-scheduler for this pod."""

    probed_at: float | None = None  # when we refused its nominated node, to be shown the others
    preemption_asked_at: float | None = None  # when we first refused it so that it would preempt


class Replaced(Protocol):
    """A pod that we have evicted."""

    source: str
    destination: str  # as planned for its replacement
    load: Load


@dataclass(slots=True)
class View:
    """Rules read claims, seats and peers from here, so that they see the suppositions. It is good for one moment."""

    cluster: Cluster
    pod: Pod
    rows: Ints  # the nodes on offer; an evaluation's arrays follow this order
    now: float
    history: History | None = None  # None unless a refusal can steer kube-scheduler, as in filter
    move: Replaced | None = None  # the eviction that the pod makes up for
    tried: Sequence[str] = ()  # the nodes that we sent the pod to before, where it was not bound
    promised: Seat | None = None  # by filter, which has passed over the earlier units
    limits_only: bool = False  # count only hard rules and claims whose node is known, and rank nothing
    is_binding: bool = False  # filter has let the pod past the nominated pods of its own priority
    trials: Sequence[Claim] = ()  # suppose these claims too
    leaving: Collection[Pod] = ()  # suppose that these pods are terminating
    victims: Sequence[Collection[Pod]] = ()  # for each offered node, suppose these gone and all IPs cool

    load: Load = field(init=False)  # what the pod will probably use
    own_claim: Claim | None = field(init=False)  # never counted, so that the pod is not in its own way
    outranked: list[Claim] = field(init=False)  # of nominated pods that must give way; never counted either
    claimed: Claimed = field(init=False)

    def __post_init__(self) -> None:
        claims = self.cluster.claims
        self.load = self.cluster.estimates.of(self.pod, self.now)
        self.own_claim = claims.open.get(self.pod.uid)
        self.outranked = [claim for claim in claims.nominated.values() if self._outranks(claim.pod)]
        supposes = self.own_claim or self.outranked or self.trials
        self.claimed = claims.held.supposing(self._changes()) if supposes else claims.held

    def _outranks(self, other: Pod) -> bool:
        """Among nominated pods of one priority the oldest wins, or each would keep the other out."""
        pod = self.pod
        if pod.priority != other.priority or pod.uid == other.uid:
            return pod.priority > other.priority
        is_nominated = self.own_claim is not None and self.own_claim.stage is Stage.NOMINATED
        return self.is_binding or (is_nominated and (pod.created, pod.uid) < (other.created, other.uid))

    def _uncounted(self) -> list[Claim]:
        return [self.own_claim, *self.outranked] if self.own_claim else self.outranked

    def _changes(self) -> Iterator[tuple[Claim, int]]:
        yield from ((claim, -1) for claim in self._uncounted())
        yield from ((trial, 1) for trial in self.trials)

    def claims(self) -> list[Claim]:
        uncounted = self._uncounted()
        return [claim for claim in (*self.cluster.claims.open.values(), *self.trials) if claim not in uncounted]

    def has_room(self, seat: Seat, *, with_claims: bool = True, without: Collection[Pod] = ()) -> bool:
        gone = [*without, *(self.leaving if seat.policy.spec.ignore_terminating_pod else ())]
        gone += [claim.pod for claim in self._uncounted()]
        tried = [trial.pod for trial in self.trials if trial.seat == seat and with_claims]
        return seat.policy.has_room(seat.position, self.pod, with_claims=with_claims, without=gone, beside=tried)

    def peers_in_zone(self, peers: Ints) -> Ints:
        """By row, the sum over its zone of what `peers_by_row` gives."""
        zones = self.cluster.nodes.labels.codes(ZONE_LABEL)
        return np.bincount(zones, peers).astype(np.int64)[zones]

    def peers_by_row(self) -> Ints:
        peers = self.pod.peers
        assert peers
        counts = self.cluster.spread.by_row(peers, self.cluster.rows.capacity)
        for claim, sign in self._changes():
            counts[claim.rows[0]] += sign * (claim.pod.peers == peers)
        for pod in self.leaving:
            counts[pod.row] -= pod.peers == peers and not pod.terminating
        return counts

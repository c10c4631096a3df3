"""One round of rebalancing, for both strategies, as steps that a caller carries out."""

import logging
from collections.abc import Collection, Container, Generator, Iterator
from typing import NamedTuple

from extender.features.rebalance.destination import find_destination
from extender.features.rebalance.heat import Heat
from extender.features.rebalance.relief import relieve
from extender.features.rebalance.stays_cool import stays_cool
from extender.kube.quantity import spelled
from extender.moves.candidate import Candidate, Plan, importance
from extender.moves.gate import Gate
from extender.moves.recent import AWAIT_SECONDS, Move
from extender.state.cluster import Cluster
from extender.state.config import RESOURCES
from extender.state.pods.pods import Pod, Workload
from extender.state.units.policy import Policy

log = logging.getLogger(__name__)

HOT_NODE, EARLIER_UNIT = "hot-node", "earlier-unit"
_ROUNDS_AFTER_REFUSAL = 5
_RETURNS_TRIED = 5  # of a workload's pods in one round


class Errand(NamedTuple):
    """Pods that the caller should describe as candidates. Only a hot node's need their usage measured."""

    strategy: str
    pods: list[Pod]


class Eviction(NamedTuple):
    strategy: str
    plan: Plan
    move: Move
    message: str


class Rebalancer:
    """What is remembered from round to round."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.heat = Heat(cluster)
        self.refused_until: dict[Workload, float] = {}
        self.room_since: dict[Workload, float] = {}
        self._terminating_since: dict[str, float] = {}  # by UID

    def is_about_to_cool(self, pods: Collection[Pod], now: float) -> bool:
        """Whether a pod is shutting down. That may take days, so each is waited for only so long."""
        since = [self._terminating_since.setdefault(pod.uid, now) for pod in pods if pod.terminating]
        return any(now < one + AWAIT_SECONDS for one in since)

    def start_round(self, schedulers: Container[str], now: float) -> "Round":
        self.refused_until = {workload: until for workload, until in self.refused_until.items() if until > now}
        self._terminating_since = {uid: at for uid, at in self._terminating_since.items() if uid in self.cluster.pods}
        had_room_since, self.room_since = self.room_since, {}  # only those that are confirmed go on counting
        return Round(self, Gate(self.cluster, schedulers, self.refused_until, now), had_room_since, now)


class Round:
    def __init__(self, owner: Rebalancer, gate: Gate, had_room_since: dict[Workload, float], now: float) -> None:
        self._owner = owner
        self._cluster = owner.cluster
        self._config = owner.cluster.config.rebalance
        self._gate = gate
        self._had_room_since = had_room_since
        self._now = now
        self._made: list[Plan] = []

    def errands(self) -> Iterator[Errand]:
        """Some have no pods: they only let the caller draw breath."""
        cluster = self._cluster
        hot = self._owner.heat.sustained(self._now)
        for name in hot if hot and stays_cool(cluster, cluster.claims.held, (0.0, 0.0), self._now).any() else ():
            pods = cluster.nodes.details[cluster.nodes.row_of.get(name, 0)].pods
            is_cooling = self._owner.is_about_to_cool(pods, self._now)
            yield Errand(HOT_NODE, [] if is_cooling or self._gate.is_spent else self._movable(pods))
        for policy in list(cluster.policies.valid.values()) if self._config.return_to_earlier_unit.enabled else ():
            for overflow in self._overflow(policy):
                yield Errand(EARLIER_UNIT, self._movable(overflow)[:_RETURNS_TRIED])

    def _movable(self, pods: Collection[Pod]) -> list[Pod]:
        def order(pod: Pod) -> tuple[object, ...]:
            seat = self._cluster.policies.seats.get(pod)
            return -(seat.position if seat else 0), importance(pod), pod.name

        return sorted((pod for pod in pods if _passes(pod, self._gate.objection(pod, self._now))), key=order)

    def _overflow(self, policy: Policy) -> list[list[Pod]]:
        """By workload, the pods that sit behind a unit under its caps."""
        found: dict[Workload, list[Pod]] = {}
        for position, members in enumerate(policy.members):
            for pod in members if position else ():
                if pod.workload and any(policy.has_room(earlier, pod) for earlier in range(position)):
                    found.setdefault(pod.workload, []).append(pod)
        return [found[workload] for workload in sorted(found)]

    def _find(self, candidate: Candidate, first: list[Plan]) -> Plan | None:
        plan = find_destination(self._cluster, candidate, self._made + first, self._gate.resting_nodes, self._now)
        return plan if _passes(candidate.pod, None if plan else "no node qualifies as its destination") else None

    def may_move(self, candidate: Candidate) -> bool:
        """As far as its spec goes."""
        return _passes(candidate.pod, self._gate.spec_objection(candidate))

    def evictions(self, errand: Errand, candidates: list[Candidate], now: float) -> Iterator[Eviction | None]:
        """Carry out each one before asking for the next, and call `refused` if it could not be done.

        None is a pause in a long search, in which the caller can answer requests.
        """
        self._now = now
        moved = {plan.candidate.pod.uid for plan in self._made}
        candidates = [one for one in candidates if one.pod.uid not in moved]
        candidates = list(filter(self.may_move, candidates))
        if errand.strategy == EARLIER_UNIT:
            yield from self._returns(candidates)
            return
        while candidates and (yield from self._relief(candidates)):
            candidates = [one for one in candidates if not self._gate.objection(one.pod, now)]

    def _relief(self, candidates: list[Candidate]) -> Generator[Eviction | None, None, bool]:
        """Returns whether the first eviction was refused, so that other pods should be tried."""
        cluster, name = self._cluster, candidates[0].pod.node
        excess, row = self._owner.heat.excess(name), cluster.nodes.row_of.get(name, 0)
        made_before = len(self._made)
        for plan in (yield from relieve(candidates, excess, self._find)):
            figures = [
                f"{resource} at {cluster.usage.latest[row, index] / max(cluster.nodes.size[row, index], 1):.0%} "
                f"(threshold {self._config.high_thresholds[resource]:g}%), "
                f"of which this pod uses {spelled(resource, plan.candidate.load[index])}"
                for index, resource in enumerate(RESOURCES)
                if excess[index] > 0
            ]
            yield from self._through_gate(HOT_NODE, plan, f"{name} has stayed hot, with {' and '.join(figures)}")
            if plan.candidate.pod.workload in self._owner.refused_until:
                return len(self._made) == made_before
        return False

    def _returns(self, candidates: list[Candidate]) -> Iterator[Eviction]:
        for candidate in candidates:
            workload, old = candidate.pod.workload, self._cluster.policies.seats.get(candidate.pod)
            plan = self._find(candidate, []) if old else None
            if workload and old and plan and plan.seat and plan.seat.position < old.position:
                if plan.seat.unit.fingerprint == old.unit.fingerprint:  # the same nodes, so nothing would be gained
                    continue
                since = self._owner.room_since[workload] = self._had_room_since.get(workload, self._now)
                if self._now - since >= self._config.return_to_earlier_unit.room_for:
                    reason = (
                        f"unit {plan.seat.position + 1} of ResourcePolicy {old.policy.name} has had room for "
                        f"{self._now - since:.0f}s, and this pod is in unit {old.position + 1}"
                    )
                    yield from self._through_gate(EARLIER_UNIT, plan, reason)

    def _through_gate(self, strategy: str, plan: Plan, reason: str) -> Iterator[Eviction]:
        pod, is_real = plan.candidate.pod, not self._config.dry_run
        if self._gate.objection(pod, self._now) or not self._gate.has_allowance(pod):
            return
        assert pod.workload
        move = Move(pod.workload, pod.uid, pod.node, plan.destination, plan.candidate.load, self._now)
        replicas = self._cluster.replicas.get(pod.workload, ())
        move.bystanders = frozenset(one.uid for one in replicas if move.may_have_made(one))
        if is_real:
            self._cluster.moves.add(move)  # first, as the replacement can reach filter before the API answers us
        action = "Evicted" if is_real else "Would evict"
        yield Eviction(strategy, plan, move, f"{action} for a move to {plan.destination}: {reason}")
        if pod.workload not in self._owner.refused_until:
            self._gate.count(pod)
            self._made.append(plan)

    def refused(self, eviction: Eviction) -> None:
        self._cluster.moves.cancel(eviction.move)
        self._owner.refused_until[eviction.move.workload] = self._now + _ROUNDS_AFTER_REFUSAL * self._config.interval


def _passes(pod: Pod, objection: str | None) -> bool:
    if objection:
        log.debug("%s is not moved: %s", pod.key, objection)
    return not objection

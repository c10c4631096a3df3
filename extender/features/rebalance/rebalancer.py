"""One round of rebalancing, for both strategies, as steps that a caller carries out."""

import logging
from collections.abc import Collection, Container, Generator, Iterator
from typing import NamedTuple

from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.heat import Heat
from extender.features.rebalance.relief import Plan, relieve
from extender.features.rebalance.stays_cool import stays_cool
from extender.kube.quantity import spelled
from extender.moves.candidate import Candidate, importance
from extender.moves.gate import Gate, Proposal, Strategy, propose
from extender.moves.recent import AWAIT_SECONDS, Move
from extender.scheduling import Placement, Terms, WhatIf
from extender.state import RESOURCES, Cluster, Pod, Policy, Workload

log = logging.getLogger(__name__)

HOT_NODE, EARLIER_UNIT = "hot-node", "earlier-unit"
MOVED = "Rebalanced"
_NO_WORSE_OFF = Terms(later_unit=False, relaxed_rules=False, worse_spread=False)
_ROUNDS_AFTER_REFUSAL = 5
_RETURNS_TRIED = 5  # of a workload's pods in one round


class CandidateBatch(NamedTuple):
    """Pods that the caller should describe as candidates. Only a hot node's need their usage measured."""

    strategy: str
    pods: list[Pod]


class Rebalancer:
    """What is remembered from round to round."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.heat = Heat(cluster)
        self.room_since: dict[Workload, float] = {}
        self._terminating_since: dict[str, float] = {}  # by UID

    def is_about_to_cool(self, pods: Collection[Pod], now: float) -> bool:
        """Whether a pod is shutting down. That may take days, so each is waited for only so long."""
        since = [self._terminating_since.setdefault(pod.uid, now) for pod in pods if pod.terminating]
        return any(now < one + AWAIT_SECONDS for one in since)

    def start_round(self, schedulers: Container[str], now: float) -> "Round":
        self._terminating_since = {uid: at for uid, at in self._terminating_since.items() if uid in self.cluster.pods}
        had_room_since, self.room_since = self.room_since, {}  # only those that are confirmed go on counting
        return Round(self, Gate(self.cluster, schedulers, MOVED, now), had_room_since, now)


class Round:
    def __init__(self, owner: Rebalancer, gate: Gate, had_room_since: dict[Workload, float], now: float) -> None:
        self._owner = owner
        self._cluster = owner.cluster
        self._config = owner.cluster.config[RebalanceConfig]
        self._gate = gate
        self._had_room_since = had_room_since
        self._now = now
        self._plan = WhatIf(owner.cluster, now)  # the moves made so far

    def batches(self) -> Iterator[CandidateBatch]:
        """Some have no pods: they only let the caller draw breath."""
        cluster = self._cluster
        hot = self._owner.heat.sustained(self._now)
        for name in hot if hot and stays_cool(cluster, cluster.reservations.held, (0.0, 0.0), self._now).any() else ():
            pods = cluster.nodes.details[cluster.nodes.row_of.get(name, 0)].pods
            is_cooling = self._owner.is_about_to_cool(pods, self._now)
            yield CandidateBatch(HOT_NODE, [] if is_cooling or self._gate.is_spent else self._movable(pods))
        for policy in list(cluster.policies.valid.values()) if self._config.return_to_earlier_unit.enabled else ():
            for overflow in self._overflow(policy):
                yield CandidateBatch(EARLIER_UNIT, self._movable(overflow)[:_RETURNS_TRIED])

    def _movable(self, pods: Collection[Pod]) -> list[Pod]:
        def order(pod: Pod) -> tuple[object, ...]:
            unit = self._cluster.policies.unit_of.get(pod)
            return -(unit.position if unit else 0), importance(pod), pod.name

        return sorted((pod for pod in pods if _passes(pod, self._gate.objection(pod, self._now))), key=order)

    def _overflow(self, policy: Policy) -> list[list[Pod]]:
        """By workload, the pods that sit behind a unit under its caps."""
        found: dict[Workload, list[Pod]] = {}
        for position, members in enumerate(policy.members):
            for pod in members if position else ():
                if pod.workload and any(policy.has_room(earlier, pod) for earlier in range(position)):
                    found.setdefault(pod.workload, []).append(pod)
        return [found[workload] for workload in sorted(found)]

    def _find(self, candidate: Candidate, first: list[Plan]) -> Placement | None:
        pod, nodes, plan = candidate.pod, self._cluster.nodes, self._plan.branch(*(one for _, one in first))
        assert pod.workload
        move = Move(pod.workload, pod.uid, pod.node, "", candidate.load, self._now)
        placement = candidate.place(plan, _NO_WORSE_OFF, nodes.present, nodes.mask_of(self._gate.resting_nodes), move)
        if isinstance(placement, Placement):
            return placement
        _passes(pod, "no node qualifies as its destination")
        return None

    def may_move(self, candidate: Candidate) -> bool:
        """As far as its spec goes."""
        return _passes(candidate.pod, self._gate.spec_objection(candidate))

    def evictions(self, batch: CandidateBatch, candidates: list[Candidate], now: float) -> Iterator[Proposal | None]:
        """Carry out each one before asking for the next.

        None is a pause in a long search, in which the caller can answer requests.
        """
        self._now = self._plan.now = now
        moved = {pod.uid for pod in self._plan.leaving}
        candidates = [one for one in candidates if one.pod.uid not in moved and self.may_move(one)]
        if batch.strategy == EARLIER_UNIT:
            yield from self._returns(candidates)
            return
        while candidates and (yield from self._relief(candidates)):
            candidates = [one for one in candidates if not self._gate.objection(one.pod, now)]

    def _relief(self, candidates: list[Candidate]) -> Generator[Proposal | None, None, bool]:
        """Returns whether the first eviction was refused, so that other pods should be tried."""
        cluster, name = self._cluster, candidates[0].pod.node
        excess, row = self._owner.heat.excess(name), cluster.nodes.row_of.get(name, 0)
        made_before = len(self._plan.trials)
        for candidate, placement in (yield from relieve(candidates, excess, self._find)):
            figures = [
                f"{resource} at {cluster.usage.latest[row, index] / max(cluster.nodes.size[row, index], 1):.0%} "
                f"(threshold {self._config.high_thresholds[resource]:g}%), "
                f"of which this pod uses {spelled(resource, candidate.load[index])}"
                for index, resource in enumerate(RESOURCES)
                if excess[index] > 0
            ]
            why = f"{name} has stayed hot, with {' and '.join(figures)}"
            yield from self._through_gate(HOT_NODE, candidate, placement, why)
            if self._gate.is_backed_off(candidate.pod):
                return len(self._plan.trials) == made_before
        return False

    def _returns(self, candidates: list[Candidate]) -> Iterator[Proposal]:
        for candidate in candidates:
            workload, old = candidate.pod.workload, self._cluster.policies.unit_of.get(candidate.pod)
            placement = self._find(candidate, []) if old else None
            if workload and old and placement and (new := placement.trial.unit) and new.position < old.position:
                if new.spec.fingerprint == old.spec.fingerprint:  # the same nodes, so nothing would be gained
                    continue
                since = self._owner.room_since[workload] = self._had_room_since.get(workload, self._now)
                if self._now - since >= self._config.return_to_earlier_unit.room_for:
                    reason = (
                        f"unit {new.position + 1} of ResourcePolicy {old.policy.name} has had room for "
                        f"{self._now - since:.0f}s, and this pod is in unit {old.position + 1}"
                    )
                    yield from self._through_gate(EARLIER_UNIT, candidate, placement, reason)

    def _through_gate(self, name: str, candidate: Candidate, placement: Placement, why: str) -> Iterator[Proposal]:
        pod, strategy = candidate.pod, Strategy(name, MOVED, _ROUNDS_AFTER_REFUSAL * self._config.interval)
        if not self._gate.objection(pod, self._now) and self._gate.has_allowance(pod):
            yield propose(self._cluster, strategy, candidate, placement.node, why, self._now)
            if not self._gate.is_backed_off(pod):
                self._gate.count(pod)
                self._plan.make(placement)


def _passes(pod: Pod, objection: str | None) -> bool:
    if objection:
        log.debug("%s is not moved: %s", pod.key, objection)
    return not objection

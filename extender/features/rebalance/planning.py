"""What the strategies of one round share: the gate, the moves made so far, and why a pod stays."""

import logging
from collections.abc import Collection, Container, Generator, Iterator, MutableMapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from extender.base.jit import Mask
from extender.features.rebalance.config import RebalanceConfig
from extender.moves.candidate import Candidate, importance
from extender.moves.gate import Gate
from extender.moves.move import Move
from extender.moves.proposal import Aim, Proposal, Strategy, propose
from extender.moves.recent import Moves
from extender.scheduling import Placement, Terms, WhatIf
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)
T = TypeVar("T")

NO_DESTINATION = "no node qualifies as its destination"
NO_WORSE_OFF = Terms(later_unit=False, relaxed_rules=False, worse_spread=False)
_ROUNDS_AFTER_REFUSAL = 5


class Plan(NamedTuple):
    candidate: Candidate  # as it is to be moved
    placement: Placement


class NodeEvent(NamedTuple):
    node: str
    reason: str
    message: str


Step = Proposal | None  # None is a pause in a long search, in which the caller can answer requests


def result_of(search: Generator[None, None, T]) -> T:
    """For a caller that needs no pauses."""
    while True:
        try:
            next(search)
        except StopIteration as end:
            result: T = end.value
            return result


class Chooser(Protocol):
    """One strategy. It is kept from round to round."""

    name: str
    reason: str
    aim: Aim
    needs_usage: bool  # of each candidate, as measured

    def batches(self, planning: "Planning") -> Iterator[list[Pod]]:
        """Pods for the caller to describe. An empty batch only lets it draw breath."""

    def steps(self, planning: "Planning", candidates: list[Candidate]) -> Iterator[Step]:
        """For the latest batch. The caller carries out each before it asks for the next."""


class Planning:
    def __init__(
        self,
        cluster: Cluster,
        schedulers: Container[str],
        reason: str,
        immovable: MutableMapping[object, str],
        now: float,
    ) -> None:
        self.cluster = cluster
        self.config = cluster.config[RebalanceConfig]
        self.schedulers = schedulers
        self.gate = Gate(cluster, schedulers, reason, now)
        self.plan = WhatIf(cluster, now, cluster[Moves].held_against(None, now))
        self.staying: dict[Pod, str] = {}  # and why
        self.node_events: list[NodeEvent] = []
        self._immovable = immovable  # so that a node that stays hot does not have its pods fetched in every round

    @property
    def now(self) -> float:
        return self.plan.now

    def passes(self, pod: Pod, objection: str | None) -> bool:
        if objection:
            log.debug("%s is not moved: %s", pod.key, objection)
            self.staying[pod] = objection
        return not objection

    def may_fetch(self, pod: Pod, aim: Aim) -> bool:
        objection = self.gate.objection(pod, self.now, aim) or self._immovable.get((pod.uid, pod.version, aim))
        return self.passes(pod, objection)

    def movable(self, pods: Collection[Pod], aim: Aim) -> list[Pod]:
        """The first to go first."""

        def order(pod: Pod) -> tuple[object, ...]:
            unit = self.cluster.policies.unit_of.get(pod)
            return -(unit.position if unit else 0), importance(pod), pod.name

        return sorted((pod for pod in pods if self.may_fetch(pod, aim)), key=order)

    def ways(self, candidate: Candidate, aim: Aim) -> list[Candidate]:
        pod = candidate.pod
        if objection := self.gate.spec_objection(candidate, aim):
            self._immovable[pod.uid, pod.version, aim] = objection
        found = objection or self.gate.ways(candidate, aim)
        self.passes(pod, found if isinstance(found, str) else None)
        return [] if isinstance(found, str) else found

    def find(
        self,
        candidate: Candidate,
        aim: Aim,
        terms: Terms,
        among: Mask,
        first: Sequence[Plan] = (),
        avoiding: Mask | None = None,
    ) -> Plan | None:
        """A destination, given other moves to be made first."""
        pod, plan = candidate.pod, self.plan.branch(*(one.placement for one in first))
        assert pod.workload
        move = Move(pod.workload, pod.uid, pod.node, "", candidate.load, self.now)
        for way in self.ways(candidate, aim):
            if isinstance(placement := way.place(plan, terms, among, avoiding, move), Placement):
                self.staying.pop(pod, None)
                return Plan(way, placement)
            self.passes(pod, NO_DESTINATION)
        return None

    def through_gate(
        self, chooser: Chooser, candidate: Candidate, placement: Placement | None, why: str
    ) -> Iterator[Proposal]:
        pod, aim = candidate.pod, chooser.aim
        if self.passes(pod, self.gate.objection(pod, self.now, aim)) and self.gate.has_allowance(candidate, aim):
            strategy = Strategy(chooser.name, chooser.reason, _ROUNDS_AFTER_REFUSAL * self.config.interval, aim)
            yield propose(self.cluster, strategy, candidate, placement, why, self.now)
            if not self.gate.is_backed_off(pod):
                self.gate.count(pod)
                if placement:
                    self.plan.make(placement)

    def tell(self, node: str, reason: str, message: str) -> None:
        self.node_events.append(NodeEvent(node, reason, message))

    def why_they_stay(self, pods: Collection[Pod]) -> str:
        """For an event."""
        found = sorted(f"{pod.key}: {self.staying[pod]}" for pod in pods if pod in self.staying)
        return "; ".join(found[:3]) + f"; and {len(found) - 3} more" * (len(found) > 3)

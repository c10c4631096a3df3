"""Moves pods back to an earlier unit of their policy, once that has had room for a while."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from extender.features.rebalance.hot_nodes import MOVED
from extender.features.rebalance.planning import NO_WORSE_OFF, Planning, Step
from extender.moves.candidate import Candidate
from extender.moves.proposal import Aim
from extender.scheduling import unit_nodes
from extender.state import Cluster, Pod, PolicyUnit, Workload

_TRIED = 5  # of a workload's pods in one round, beyond those that may move
_PODS_IN_A_BREATH = 200


def _has_free_requests(cluster: Cluster, unit: PolicyUnit, requests: tuple[tuple[str, int], ...]) -> bool:
    nodes = cluster.nodes
    fitting = unit_nodes(nodes, unit.spec) & ~nodes.departing()
    for name, amount in requests:
        fitting &= (nodes.allocatable[name] - nodes.requested[name] >= amount) | (nodes.allocatable[name] == 0)
    return bool(np.any(fitting))


class Returns:
    name, reason, aim, needs_usage = "earlier-unit", MOVED, Aim.PRICE, False

    def __init__(self) -> None:
        self._room_since: dict[Workload, float] = {}
        self._confirmed: set[Workload] = set()  # in this round

    def batches(self, planning: Planning) -> Iterator[list[Pod]]:
        overflow, self._confirmed = dict[Workload, list[Pod]](), set()
        yield from self._find_overflow(planning.cluster, overflow)
        for workload in sorted(overflow):
            if planning.gate.is_spent:  # it keeps its time
                self._confirmed.add(workload)
            else:
                most = planning.config.max_per_round * self._is_due(planning, workload) + _TRIED
                yield planning.movable(overflow[workload][:_PODS_IN_A_BREATH], self.aim)[:most]
        self._room_since = {one: since for one, since in self._room_since.items() if one in self._confirmed}

    def _find_overflow(self, cluster: Cluster, found: dict[Workload, list[Pod]]) -> Iterator[list[Pod]]:
        """The pods that sit behind a unit that is under its caps, and has a node that is not full."""
        has_free_requests = cache(lambda unit, requests: _has_free_requests(cluster, unit, requests))
        for policy in list(cluster.policies.valid.values()):
            for unit in policy.units[1:]:
                others = [one for one in policy.units[: unit.position] if one.spec.fingerprint != unit.spec.fingerprint]
                for index, pod in enumerate(list(policy.members[unit.position]) if others else ()):
                    requests = tuple(pod.resources.requests.items())
                    with_room = (one for one in others if policy.has_room(one.position, pod))
                    if pod.workload and any(has_free_requests(one, requests) for one in with_room):
                        found.setdefault(pod.workload, []).append(pod)
                    if index % _PODS_IN_A_BREATH == 0:
                        yield []

    def _is_due(self, planning: Planning, workload: Workload) -> bool:
        waited = planning.now - self._room_since.get(workload, planning.now)
        return waited >= planning.config.return_to_earlier_unit.room_for

    def steps(self, planning: Planning, candidates: list[Candidate]) -> Iterator[Step]:
        cluster = planning.cluster
        for candidate in candidates:
            workload, old = candidate.pod.workload, cluster.policies.unit_of.get(candidate.pod)
            plan = planning.find(candidate, self.aim, NO_WORSE_OFF, cluster.nodes.present) if old else None
            new = plan.placement.trial.unit if plan else None
            yield None
            # A unit with the same fingerprint has the same nodes, so nothing would be gained.
            if (
                workload
                and old
                and plan
                and new
                and new.position < old.position
                and new.spec.fingerprint != old.spec.fingerprint
            ):
                self._confirmed.add(workload)
                since = self._room_since.setdefault(workload, planning.now)
                if not (self._is_due(planning, workload) and planning.gate.has_allowance(plan.candidate, self.aim)):
                    return
                why = (
                    f"unit {new.position + 1} of {old.policy.title} has had room for "
                    f"{planning.now - since:.0f}s, and this pod is in unit {old.position + 1}"
                )
                yield from planning.through_gate(self, *plan, why)

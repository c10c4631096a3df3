"""Finds the unneeded nodes, by placing a replacement for each of their pods on trial."""

from collections.abc import Iterator

from extender.base.jit import Ints
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.moves.candidate import Candidate
from extender.scheduling import NoPlace, Placement, Terms, WhatIf
from extender.state import Cluster, Pod

_MOST_MOVES = 300  # supposed in one simulation; further nodes are looked at once those have gone


def is_our_concern(cluster: Cluster, pod: Pod) -> bool:
    """Unless steering was asked for, no node is kept for the sake of another scheduler's pod."""
    return not cluster[Autoscalers].are_detected or pod.scheduler in cluster.schedulers


class ScaleDownSimulation:
    """Finds nodes that could all go at once. Call `place` for each pod that `pods` yields, before taking the next."""

    def __init__(self, cluster: Cluster, names: list[str], now: float) -> None:
        self._cluster = cluster
        self._turn = {name: turn for turn, name in enumerate(names)}
        self.plan = WhatIf(cluster, now)
        self._is_stuck = False
        self.tried: set[str] = set()
        self.unneeded: list[str] = []
        self.misleading: set[str] = set()

    def pods(self) -> Iterator[Pod]:
        nodes, policies = self._cluster.nodes, self._cluster.policies
        for name in self._turn:
            row, before = nodes.row_of.get(name), self.plan
            if len(before.trials) >= _MOST_MOVES:
                return
            if row is None or before.receives(row):
                continue
            reschedulable = [pod for pod in nodes.details[row].pods if pod.is_reschedulable]
            self.tried.add(name)
            self.unneeded.append(name)
            self.plan = before.branch()
            self.plan.leaving += reschedulable
            reschedulable.sort(key=lambda pod: (pod not in policies.unit_of, -pod.resources.assumed[0], pod.name))
            for pod in reschedulable:
                self._is_stuck = True
                yield pod
                if self._is_stuck:
                    self.plan = before
                    self.unneeded.pop()
                    break

    def place(self, candidate: Candidate) -> None:
        """A pod has a place if its replacement would be given a node that stays, in no later unit."""
        is_ours, staying = is_our_concern(self._cluster, candidate.pod), ~self._cluster.nodes.mask_of(self.unneeded)
        terms = Terms(later_unit=not is_ours, pick=self._least_likely_to_go)
        placement = candidate.place(self.plan, terms, staying)
        if placement is NoPlace.REFUSED and not is_ours:
            placement = candidate.place(self.plan, terms._replace(our_rules=False), staying)
        if placement is NoPlace.REFUSED:
            self.misleading.add(candidate.pod.node)
        elif isinstance(placement, Placement):
            self.plan.make(placement)
            self._is_stuck = False

    def _least_likely_to_go(self, rows: Ints) -> int:
        """A node that takes a trial pod must stay, so it should be the last that we would have tried."""
        return int(max(rows.tolist(), key=lambda row: self._turn.get(self._cluster.nodes.names[row], len(self._turn))))

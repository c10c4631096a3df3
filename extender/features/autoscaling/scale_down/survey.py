"""Finds the spare nodes, by placing a replacement for each of their pods on trial."""

from collections.abc import Iterator

import numpy as np

from extender.moves.candidate import Candidate
from extender.scheduling import fit
from extender.scheduling.evaluation import evaluate
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod
from extender.state.reservations.claims import Claim

_MOST_MOVES = 300  # supposed in one survey; further nodes are looked at once those have gone


def is_our_concern(cluster: Cluster, pod: Pod) -> bool:
    """Unless steering was asked for, no node is kept for the sake of another scheduler's pod."""
    return not cluster.autoscalers.are_detected or pod.scheduler in cluster.schedulers


class Survey:
    """Finds nodes that could all go at once. Call `place` for each pod that `pods` yields, before taking the next."""

    def __init__(self, cluster: Cluster, names: list[str], now: float) -> None:
        self._cluster = cluster
        self._turn = {name: turn for turn, name in enumerate(names)}
        self._trials: list[Claim] = []
        self._is_stuck = False
        self.now = now
        self.leaving: list[Pod] = []
        self.tried: set[str] = set()
        self.spare: list[str] = []
        self.misleading: set[str] = set()

    def pods(self) -> Iterator[Pod]:
        nodes, policies = self._cluster.nodes, self._cluster.policies
        for name in self._turn:
            row, trials, leaving = nodes.row_of.get(name), len(self._trials), len(self.leaving)
            if trials >= _MOST_MOVES:
                return
            if row is None or any(trial.rows[0] == row for trial in self._trials):
                continue
            tenants = [pod for pod in nodes.details[row].pods if pod.is_tenant]
            self.tried.add(name)
            self.spare.append(name)
            self.leaving += tenants
            for pod in sorted(tenants, key=lambda pod: (pod not in policies.seats, -pod.demand.assumed[0], pod.name)):
                self._is_stuck = True
                yield pod
                if self._is_stuck:
                    del self._trials[trials:], self.leaving[leaving:], self.spare[-1]
                    break

    def place(self, candidate: Candidate) -> None:
        """A pod has a place if its replacement would be given a node that stays, in no later unit."""
        cluster, nodes = self._cluster, self._cluster.nodes
        own_seat = cluster.policies.scale_in_seat(candidate.pod)
        replacement = candidate.replacement(cluster, own_seat, self.now)
        rows = candidate.within_reach(nodes, fit.feasible_rows(cluster, replacement, self._trials, self.leaving))
        rows = rows[~np.isin(rows, [nodes.row_of.get(name, 0) for name in self.spare])]
        if len(rows) == 0:
            return
        evaluation = evaluate(View(cluster, replacement, rows, self.now, trials=self._trials, leaving=self.leaving))
        seat = evaluation.choice.seat
        is_worse_off = evaluation.is_refused or (seat and own_seat and seat.position > own_seat.position)
        if is_worse_off and is_our_concern(cluster, candidate.pod):
            self.misleading.add(candidate.pod.node)
            return
        rows = rows if evaluation.is_refused else evaluation.ranking.rows
        # A node that takes a trial pod must stay, so it should be the last that we would have tried.
        destination = max(rows.tolist(), key=lambda row: self._turn.get(nodes.names[row], len(self._turn)))
        self._trials.append(Claim(replacement, np.array([destination]), seat, evaluation.view.load, self.now))
        self._is_stuck = False

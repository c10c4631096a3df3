"""Which pods that never got an IP are evicted: those that pass the gate, and for which another node has one."""

from collections.abc import Container, Iterator

import numpy as np

from extender.features.ips.events import Failures
from extender.features.rebalance.rebalancer import Eviction
from extender.moves.candidate import Candidate, Plan
from extender.moves.gate import LEAVING, Gate
from extender.moves.recent import Move
from extender.scheduling import fit
from extender.scheduling.evaluation import evaluate
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod, Workload
from extender.state.reservations.claims import Claim

NO_IP = "no-ip"
_LATELY = 30  # seconds; the kubelet tries about every 15
_THROTTLED_AFTER, _THROTTLED_LATELY = 240, 330  # after 25 events on one pod, it sends one in five minutes
_VAIN_MOVES = 2  # for each stuck replica


def _next_due(failures: Failures) -> float:
    """By when we would have heard of another failure."""
    return failures.last + (_THROTTLED_LATELY if failures.last - failures.first >= _THROTTLED_AFTER else _LATELY)


class Rescue:
    """Lasts one round. Such a pod serves nothing yet, so its workload needs no replica to spare."""

    def __init__(self, cluster: Cluster, now: float, schedulers: Container[str] | None = None) -> None:
        self._cluster = cluster
        self._gate = Gate(cluster, schedulers or cluster.schedulers, (), now)
        self._now = now
        self._stuck = set(cluster.ips.events.stuck())
        self._objections: dict[Workload, str | None] = {}
        self._trials: list[Claim] = []
        self._leaving: list[Pod] = []
        self.left: dict[Pod, str] = {}  # where they are, and why

    @property
    def is_spent(self) -> bool:
        return self._gate.is_spent

    def pods(self, tried: Container[str] = ()) -> Iterator[Pod]:
        """Those that have failed lately: one that failed a while ago may be pulling its image by now."""
        failures = self._cluster.ips.events.failures
        for pod in sorted(self._stuck, key=lambda pod: (-pod.priority, pod.created, pod.name)):
            is_failing = pod.uid in failures and self._now < _next_due(failures[pod.uid])
            if is_failing and pod.uid not in tried and self._passes(pod, self._objection(pod)):
                yield pod

    def _passes(self, pod: Pod, objection: str | None) -> bool:
        if objection and objection != LEAVING:
            self.left[pod] = objection
        return not objection

    def _objection(self, pod: Pod) -> str | None:
        workload, standing = pod.workload, self._gate.standing_objection(pod)
        if standing or workload is None:
            return standing
        if workload not in self._objections:
            self._objections[workload] = self._workload_objection(workload)
        if any(move.uid == pod.uid for move in self._cluster.moves.recent.get(workload, ())):
            return LEAVING
        if workload.kind == "StatefulSet":
            unready = (other for other in self._cluster.replicas[workload] if not other.ready)
            if any((len(other.name), other.name) < (len(pod.name), pod.name) for other in unready):
                return "an earlier pod of its StatefulSet is not ready"
        return self._objections[workload]

    def _workload_objection(self, workload: Workload) -> str | None:
        replicas, moves = self._cluster.replicas[workload], self._cluster.moves.recent.get(workload, [])
        if any(not pod.node and not pod.terminating for pod in replicas):
            return "a replica awaits a node, and would compete"
        has_helped = moves and any(pod.has_ip and pod.created >= int(moves[0].at) for pod in replicas)
        is_hopeless = not has_helped and len(moves) >= _VAIN_MOVES * len(replicas & self._stuck)
        return "its replacements got no IP either, so the fault is its own" if is_hopeless else None

    def eviction(self, candidate: Candidate) -> Eviction | None:
        """It is recorded as made; `cluster.moves.cancel` takes that back."""
        cluster, pod = self._cluster, candidate.pod
        if cluster.pods.get(pod.uid) is not pod or not self._passes(pod, self._gate.spec_objection(candidate)):
            return None
        if (plan := self._plan(candidate)) is None:
            self.left[pod] = "no other node is known to have an IP for it"
            return None
        assert pod.workload
        move = Move(pod.workload, pod.uid, pod.node, plan.destination, candidate.load, self._now)
        move.bystanders = frozenset(one.uid for one in cluster.replicas.get(pod.workload, ()))
        is_real = not cluster.config.rebalance.dry_run
        if is_real:
            cluster.moves.add(move)
        self._gate.count(pod)
        action = "Evicted" if is_real else "Would evict"
        return Eviction(NO_IP, plan, move, f"{action} for a move to {plan.destination}: {pod.node} has no IP for it")

    def _plan(self, candidate: Candidate) -> Plan | None:
        cluster, nodes, leaving = self._cluster, self._cluster.nodes, [*self._leaving, candidate.pod]
        replacement = candidate.replacement(cluster, cluster.policies.scale_in_seat(candidate.pod), self._now)
        rows = candidate.within_reach(nodes, fit.feasible_rows(cluster, replacement, self._trials, leaving))
        rows = rows[~np.isin(rows, [nodes.row_of.get(name, 0) for name in cluster.ips.events.in_doubt()])]
        rows = rows[~nodes.in_empty_subnet[rows] | (nodes.ips_used[rows] < nodes.ips_held[rows])]
        evaluation = evaluate(View(cluster, replacement, rows, self._now, trials=self._trials, leaving=leaving))
        if evaluation.is_refused:
            return None
        best, seat = evaluation.ranking.rows[evaluation.ranking.best(1)], evaluation.choice.seat
        self._trials.append(Claim(replacement, best, seat, candidate.load, self._now))
        self._leaving = leaving
        return Plan(candidate, replacement, nodes.names[best[0]], seat)

"""Which pods that never got an IP are evicted: those that pass the gate, and for which another node has one."""

from collections.abc import Container, Iterator

from extender.features.ips.columns import NodeIps
from extender.features.ips.config import IpConfig
from extender.features.ips.events import Failures
from extender.features.ips.limits import IpLimits
from extender.moves.candidate import Candidate
from extender.moves.gate import LEAVING, Gate
from extender.moves.proposal import Proposal, Strategy, propose
from extender.moves.recent import Moves
from extender.scheduling import NoPlace, Terms, WhatIf
from extender.state import Cluster, Pod, Workload

EVICTED = "EvictedForIp"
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
        self._gate = Gate(cluster, schedulers or cluster.schedulers, EVICTED, now)
        self._now = now
        self._stuck = set(cluster[IpLimits].events.stuck())
        self._objections: dict[Workload, str | None] = {}
        self._plan = WhatIf(cluster, now)
        self.left: dict[Pod, str] = {}  # where they are, and why

    @property
    def is_spent(self) -> bool:
        return self._gate.is_spent

    def pods(self, tried: Container[str] = ()) -> Iterator[Pod]:
        """Those that have failed lately: one that failed a while ago may be pulling its image by now."""
        failures = self._cluster[IpLimits].events.failures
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
        if any(move.uid == pod.uid for move in self._cluster[Moves].recent.get(workload, ())):
            return LEAVING
        if workload.kind == "StatefulSet":
            unready = (other for other in self._cluster.replicas[workload] if not other.ready)
            if any((len(other.name), other.name) < (len(pod.name), pod.name) for other in unready):
                return "an earlier pod of its StatefulSet is not ready"
        return self._objections[workload]

    def _workload_objection(self, workload: Workload) -> str | None:
        replicas, moves = self._cluster.replicas[workload], self._cluster[Moves].recent.get(workload, [])
        if any(not pod.node and not pod.terminating for pod in replicas):
            return "a replica awaits a node, and would compete"
        has_helped = moves and any(pod.has_ip and pod.created >= int(moves[0].at) for pod in replicas)
        is_hopeless = not has_helped and len(moves) >= _VAIN_MOVES * len(replicas & self._stuck)
        return "its replacements got no IP either, so the fault is its own" if is_hopeless else None

    def eviction(self, candidate: Candidate) -> Proposal | None:
        cluster, ips, pod = self._cluster, self._cluster[NodeIps], candidate.pod
        if cluster.pods.get(pod.uid) is not pod or not self._passes(pod, self._gate.spec_objection(candidate)):
            return None
        trusted = ~cluster.nodes.mask_of(cluster[IpLimits].events.in_doubt())
        placement = candidate.place(self._plan, Terms(), trusted & (~ips.in_empty_subnet | (ips.used < ips.held)))
        if isinstance(placement, NoPlace):
            self.left[pod] = "no other node is known to have an IP for it"
            return None
        self._plan.make(placement)
        self._gate.count(pod)
        strategy = Strategy("no-ip", EVICTED, cluster.config[IpConfig].stuck_after)
        return propose(cluster, strategy, candidate, placement, f"{pod.node} has no IP for it", self._now)

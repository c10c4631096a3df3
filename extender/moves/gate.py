"""The one gate that every eviction passes: who may never be moved, who not now, and how many."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from extender.moves.candidate import Candidate
from extender.moves.config import MovesConfig
from extender.moves.machine import Action, Seen
from extender.moves.opt_outs import EVICT, SAFE_TO_EVICT, has_opted_out
from extender.moves.recent import AWAIT_SECONDS, Move, Moves
from extender.scheduling import fit
from extender.state import Cluster, Pod, Workload
from extender.state.pods.pods import REPLICATING_KINDS

LEAVING = "already leaving"
HARMLESS_OWNERS = *REPLICATING_KINDS, "CloneSet"  # a Job, for one, counts an eviction as a failure
_SHARED_MODES = {"ReadOnlyMany", "ReadWriteMany"}
_SYSTEM_CRITICAL = 2_000_000_000


def _volume_objection(candidate: Candidate) -> str | None:
    pod = candidate.pod
    for pvc in candidate.source.spec.pvc_names:
        if (volume := candidate.volumes.get(pvc)) is None:
            return f"the volume of PVC {pvc} cannot be read"
        is_its_own = pod.workload and pod.workload.kind == "StatefulSet" and pvc.endswith(f"-{pod.name}")
        if not (is_its_own or _SHARED_MODES.intersection(volume.spec.access_modes)):
            return f"other pods may keep the volume of PVC {pvc} on this node"
    return None


class Strategy(NamedTuple):
    name: str  # in the metrics
    reason: str  # of its events. A refusal holds for the strategies that share one.
    back_off: float = 0


class Proposal(NamedTuple):
    """A move that has passed the gate."""

    strategy: Strategy
    candidate: Candidate
    move: Move
    message: str
    action: Action | None  # the first


def propose(
    cluster: Cluster, strategy: Strategy, candidate: Candidate, destination: str, why: str, now: float
) -> Proposal:
    pod, is_real = candidate.pod, not cluster.config[MovesConfig].dry_run
    assert pod.workload
    move = Move(pod.workload, pod.uid, pod.node, destination, candidate.load, now)
    move.reason, move.back_off = strategy.reason, strategy.back_off
    move.bystanders = frozenset(one.uid for one in cluster.replicas.get(pod.workload, ()) if move.may_have_made(one))
    message = f"{'Evicted' if is_real else 'Would evict'} for a move to {destination}: {why}" if destination else why
    action = cluster[Moves].observe(move, Seen.APPROVED if is_real else Seen.DRY_RUN)
    return Proposal(strategy, candidate, move, message, action)


class Gate:
    """Lasts one round, of the strategies with this reason."""

    def __init__(self, cluster: Cluster, schedulers: Container[str], reason: str, now: float) -> None:
        self._now = now
        self._cluster = cluster
        self._config = cluster.config[MovesConfig]
        self._schedulers = schedulers
        self._reason = reason
        unsettled = cluster[Moves].unsettled()
        self.resting_nodes = {name for move in unsettled for name in (move.source, move.destination)}
        self._resting_workloads = {move.workload for move in unsettled}
        self._spare: dict[Workload, int] = {}
        self._per_node: Counter[str] = Counter()
        self._per_workload: Counter[Workload] = Counter()

    def is_backed_off(self, pod: Pod) -> bool:
        return (self._reason, pod.workload) in self._cluster[Moves].backed_off

    @property
    def is_spent(self) -> bool:
        return self._per_node.total() >= self._config.max_per_round

    def _spare_replicas(self, workload: Workload) -> int:
        """Ready replicas beyond the one that must stay. None while a new replica awaits a node: it would compete."""
        if workload not in self._spare:
            replicas = self._cluster.replicas.get(workload, ())
            pods = [pod for pod in replicas if not pod.terminating]
            # By default, a StatefulSet makes no pod while an earlier one is not ready.
            is_blocked = workload.kind == "StatefulSet" and any(pod.terminating or not pod.ready for pod in replicas)
            is_growing = any(not pod.node and pod.created > self._now - AWAIT_SECONDS for pod in pods)
            self._spare[workload] = 0 if is_growing or is_blocked else sum(pod.ready for pod in pods) - 1
        return self._spare[workload]

    def standing_objection(self, pod: Pod) -> str | None:
        """What our own record says against moving the pod, even if it has never run."""
        workload, scope = pod.workload, self._config.namespaces
        if workload is None or pod.is_tied_to_its_node:
            return "ownerless, static or part of a DaemonSet"
        if pod.priority >= _SYSTEM_CRITICAL:
            return "system-critical"
        if pod.namespace in scope.exclude or (scope.include and pod.namespace not in scope.include):
            return "outside the namespaces in scope"
        if pod.terminating or self._cluster.pods.get(pod.uid) is None:
            return LEAVING
        if self.is_backed_off(pod):
            return "refused lately, as by a disruption budget"
        return None

    def objection(self, pod: Pod, now: float) -> str | None:
        """What our own record says against moving a pod that runs."""
        workload, standing = pod.workload, self.standing_objection(pod)
        if standing or workload is None:
            return standing
        if workload in self._resting_workloads or pod.node in self.resting_nodes:
            return "waiting for readings to cover the last move"
        is_young = now < pod.created + self._config.replacement_grace
        if is_young and any(move.may_have_made(pod) for move in self._cluster[Moves].recent.get(workload, ())):
            return "a recent replacement"
        if self._spare_replicas(workload) < 1:
            return "its workload has no replica to spare"
        return None

    def spec_objection(self, candidate: Candidate) -> str | None:
        metadata, spec = candidate.source.metadata, candidate.source.spec
        said = metadata.labels | metadata.annotations
        if has_opted_out(candidate.source, self._now):
            return "opted out"
        if not any(owner.controller for owner in metadata.owner_references):
            return "no controller would replace it"
        workload, opts_in = candidate.pod.workload, said.get(EVICT, "").lower() == "true"
        if workload and workload.kind not in HARMLESS_OWNERS and not opts_in:
            return f"its {workload.kind} may not take an eviction well"
        may_lose_files = opts_in or self._config.evict_empty_dir or said.get(SAFE_TO_EVICT, "").lower() == "true"
        local = (one.host_path or one.ephemeral or (one.empty_dir and not may_lose_files) for one in spec.volumes)
        if any(local) and candidate.pod.started:
            return "uses local storage"
        if spec.scheduler_name not in self._schedulers:
            return "another scheduler would place it"
        for unknown in fit.not_evaluated(self._cluster, candidate.pod.namespace, spec):
            if unknown != fit.VOLUME_TOPOLOGY:
                return f"uses {unknown}, which we cannot evaluate"
        return _volume_objection(candidate)

    def has_allowance(self, pod: Pod) -> bool:
        assert pod.workload
        most = min(self._config.max_per_workload, self._spare_replicas(pod.workload))
        is_within = self._per_node[pod.node] < self._config.max_per_node and self._per_workload[pod.workload] < most
        return is_within and not self.is_spent

    def count(self, pod: Pod) -> None:
        assert pod.workload
        self._per_node[pod.node] += 1
        self._per_workload[pod.workload] += 1

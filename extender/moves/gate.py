"""The one gate that every move passes: who may never be moved, who not now, and how many."""

import math
from collections import Counter
from collections.abc import Container

from extender.kube.resources import BUDGETS, SERVICES
from extender.moves.candidate import Candidate
from extender.moves.config import MovesConfig
from extender.moves.move import AWAIT_SECONDS
from extender.moves.opt_outs import EVICT, SAFE_TO_EVICT, has_opted_out
from extender.moves.proposal import Aim
from extender.moves.recent import Moves
from extender.moves.release import without_hash
from extender.scheduling import fit
from extender.state import Cluster, Pod, Workload
from extender.state.pods.pods import REPLICATING_KINDS, REVISION_LABEL

LEAVING = "already leaving"
HARMLESS_OWNERS = *REPLICATING_KINDS, "CloneSet"  # a Job, for one, counts an eviction as a failure
_NOT_OURS = "another scheduler would place it"
_CANNOT_SURGE = "it cannot be replaced first, which takes a Deployment that allows a surge"
_NO_EVICTION_NOW = "its disruption budget allows no eviction now"
_FROM_A_HOT_NODE = 2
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


def _own_objection(candidate: Candidate, config: MovesConfig, aim: Aim, now: float) -> str | None:
    """What the pod says of itself, and would lose."""
    metadata, spec, workload = candidate.source.metadata, candidate.source.spec, candidate.pod.workload
    said = metadata.labels | metadata.annotations
    if has_opted_out(candidate.source, now):
        return "opted out"
    if aim is Aim.RECLAIM:
        return None
    if not (workload and any(owner.controller for owner in metadata.owner_references)):
        return "no controller would replace it"
    opts_in = said.get(EVICT, "").lower() == "true"
    if workload.kind not in HARMLESS_OWNERS and not opts_in:
        return f"its {workload.kind} may not take an eviction well"
    if aim is Aim.PRICE and (workload.kind == "StatefulSet" or spec.pvc_names) and not opts_in:
        return "it has a volume or a fixed name, and has not opted in"
    may_lose_files = opts_in or config.evict_empty_dir or said.get(SAFE_TO_EVICT, "").lower() == "true"
    if not candidate.pod.started:
        return None
    if any(one.host_path or one.ephemeral for one in spec.volumes):
        return "uses local storage"
    has_files = any(one.empty_dir for one in spec.volumes)
    return f"uses an emptyDir, and has not opted in with {EVICT}=true" if has_files and not may_lose_files else None


def budget_objection(cluster: Cluster, pod: Pod) -> str | None:
    """A pod that is replaced first would slip past a budget that forbids every eviction."""
    budgets = cluster.budgets.selecting(pod.namespace, pod.labels)
    if len(budgets) > 1:
        return "it has more than one disruption budget, so the API server would evict it under none"
    return "its disruption budget allows no eviction at all" if budgets and budgets[0].forbids_all else None


class Gate:
    """Lasts one round, of the strategies with this reason."""

    def __init__(self, cluster: Cluster, schedulers: Container[str], reason: str, now: float) -> None:
        self._now = now
        self._cluster = cluster
        self._config = cluster.config[MovesConfig]
        self._schedulers = schedulers
        self._reason = reason
        moves = cluster[Moves]
        unsettled = moves.unsettled()
        self.resting_nodes = {name for move in unsettled for name in (move.source, move.destination)}
        self._resting_workloads = {move.workload for move in unsettled}
        self.under_way = [move for move in unsettled if moves.is_under_way(move, now)]
        self._spare: dict[Workload, int] = {}
        self._growing: dict[Workload, bool] = {}
        self._per_node: Counter[str] = Counter()
        self._earlier = Counter(move.workload for move in self.under_way)
        self._per_workload: Counter[Workload] = Counter()

    def is_backed_off(self, pod: Pod) -> bool:
        return (self._reason, pod.workload) in self._cluster[Moves].backed_off

    @property
    def is_spent(self) -> bool:
        return self._per_node.total() >= self._config.max_per_round

    def _is_growing(self, workload: Workload) -> bool:
        """A new replica that awaits a node would compete with the replacement. This round's own come later."""
        if workload not in self._growing:
            waiting = (pod for pod in self._cluster.replicas.get(workload, ()) if not (pod.node or pod.terminating))
            self._growing[workload] = any(pod.created > self._now - AWAIT_SECONDS for pod in waiting)
        return self._growing[workload]

    def _spare_replicas(self, workload: Workload) -> int:
        """Ready replicas beyond the one that must stay."""
        if workload not in self._spare:
            replicas = self._cluster.replicas.get(workload, ())
            ready = sum(pod.ready and not (pod.terminating or pod.release) for pod in replicas)
            # By default, a StatefulSet makes no pod while an earlier one is not ready.
            is_blocked = workload.kind == "StatefulSet" and ready < len(replicas)
            self._spare[workload] = 0 if is_blocked else ready - 1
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
        if pod.terminating or pod.uid not in self._cluster.pods or pod.release or pod.uid in self._cluster[Moves].open:
            return LEAVING
        if self.is_backed_off(pod):
            return "its last move was refused or undone"
        return None

    def objection(self, pod: Pod, now: float, aim: Aim = Aim.RELIEF) -> str | None:
        """What our own record says against moving a pod that runs."""
        workload, standing = pod.workload, self.standing_objection(pod) or budget_objection(self._cluster, pod)
        if standing or workload is None:
            return standing
        if aim is Aim.RECLAIM:
            return _NO_EVICTION_NOW if self._cluster.budgets.split([pod])[1] else None
        if aim is Aim.RELIEF and pod.is_batch and not self._cluster.usage.counts_batch:
            return "it is a Batch pod, whose load does not count"
        if aim is not Aim.DRAIN and pod.scheduler not in self._schedulers:
            return _NOT_OURS
        if aim is Aim.RELIEF and (workload in self._resting_workloads or pod.node in self.resting_nodes):
            return "waiting for readings to cover the last move"
        is_young = aim is not Aim.DRAIN and now < pod.created + self._config.replacement_grace
        if is_young and any(move.may_have_made(pod) for move in self._cluster[Moves].recent.get(workload, ())):
            return "a recent replacement"
        if self._is_growing(workload):
            return "another replica awaits a node"
        if self._config.replace_first and workload.kind == "Deployment":
            return None
        return _CANNOT_SURGE if aim is Aim.DRAIN else self._evict_first_objection(pod)

    def spec_objection(self, candidate: Candidate, aim: Aim = Aim.RELIEF) -> str | None:
        spec = candidate.source.spec
        if (own := _own_objection(candidate, self._config, aim, self._now)) or aim is Aim.RECLAIM:
            return own
        if aim is Aim.DRAIN:
            return _volume_objection(candidate)
        if spec.scheduler_name not in self._schedulers:
            return _NOT_OURS
        for unknown in fit.not_evaluated(self._cluster, candidate.pod.namespace, spec):
            if unknown != fit.VOLUME_TOPOLOGY:
                return f"uses {unknown}, which we cannot evaluate"
        return _volume_objection(candidate)

    def _evict_first_objection(self, pod: Pod) -> str | None:
        assert pod.workload
        if self._spare_replicas(pod.workload) < 1:
            return "its workload has no replica to spare"
        return _NO_EVICTION_NOW if self._cluster.budgets.split([pod])[1] else None

    def _surge_objection(self, candidate: Candidate) -> str | None:
        cluster, pod, deployment = self._cluster, candidate.pod, candidate.deployment
        if not (self._config.replace_first and deployment and deployment.max_surge and REVISION_LABEL in pod.labels):
            return _CANNOT_SURGE
        if BUDGETS in cluster.unread or SERVICES in cluster.unread:
            return "its disruption budget or its Services cannot be read"
        with_hash, without = (
            cluster.budgets.selecting(pod.namespace, one) for one in (pod.labels, without_hash(pod.labels))
        )
        if with_hash != without or REVISION_LABEL in cluster.services.selector_for(pod.namespace, pod.labels):
            return f"a Service or a disruption budget selects it by {REVISION_LABEL}"
        return None

    def ways(self, candidate: Candidate, aim: Aim) -> list[Candidate] | str:
        """The candidate as it may be moved, the gentler way first; or why it may not."""
        if candidate.deployment and (
            candidate.deployment.is_rolling or candidate.deployment.metadata.deletion_timestamp
        ):
            return "its Deployment is in the middle of a rollout"
        no_surge = self._surge_objection(candidate)
        if aim is Aim.DRAIN:
            return no_surge or [candidate._replace(surges=True)]
        no_eviction = self._evict_first_objection(candidate.pod)
        ways = [candidate._replace(surges=True)] * (no_surge is None) + [candidate] * (no_eviction is None)
        return ways or f"{no_eviction}, and {no_surge}"

    def _pace(self, candidate: Candidate) -> int:
        """How many moves of its workload this round may make."""
        pod, stated = candidate.pod, self._config.max_per_workload
        assert pod.workload
        if candidate.surges and candidate.deployment:
            return (
                min(stated or candidate.deployment.max_surge, candidate.deployment.max_surge)
                - self._earlier[pod.workload]
            )
        budgets = self._cluster.budgets.selecting(pod.namespace, pod.labels)
        most = (
            budgets[0].status.disruptions_allowed
            if budgets and not stated
            else (stated or 1) - self._earlier[pod.workload]
        )
        return min(most, self._spare_replicas(pod.workload))

    def has_allowance(self, candidate: Candidate, aim: Aim) -> bool:
        pod = candidate.pod
        assert pod.workload
        from_node = self._config.max_per_node or (_FROM_A_HOT_NODE if aim is Aim.RELIEF else math.inf)
        is_within = self._per_node[pod.node] < from_node and self._per_workload[pod.workload] < self._pace(candidate)
        return is_within and not self.is_spent

    def count(self, pod: Pod) -> None:
        assert pod.workload
        self._per_node[pod.node] += 1
        self._per_workload[pod.workload] += 1

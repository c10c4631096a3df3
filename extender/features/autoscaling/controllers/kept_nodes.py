"""Annotates the nodes that an autoscaler must keep, and simulates which of them it may remove after all."""

import logging
import time
from collections.abc import Hashable
from functools import partial

from cachetools import TTLCache

from extender.features.autoscaling.controllers.node_marks import KEPT, Mark, set_kept
from extender.features.autoscaling.marks import NodeMarks
from extender.features.autoscaling.scale_down.drain_guard import DrainGuard
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import NODE_CLAIMS
from extender.moves.candidate import Candidate
from extender.moves.pod_details import PodDetails
from extender.runtime.handler import kept_in
from extender.runtime.informer import Informer
from extender.runtime.pacing import in_slices, paced
from extender.runtime.tasks import keep_all_running
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

_MARK_INTERVAL, _SIMULATION_INTERVAL = 1, 2
_DESCRIBED_SECONDS = 1800
_OF_ONE_TEMPLATE = "Deployment", "Rollout", "Job"  # for each revision


def _node_if_drifted(claim: objects.NodeClaim) -> str:
    """Karpenter then wants to replace it."""
    return claim.status.node_name if objects.condition(claim.status.conditions, "Drifted").holds else ""


class KeptNodes:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue) -> None:
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._guard = DrainGuard(cluster)
        self._mark = Mark(KEPT, partial(set_kept, cluster, client))
        self._drifted: dict[str, str] = {}
        self._described: TTLCache[Hashable, Candidate] = TTLCache(5000, _DESCRIBED_SECONDS)

    async def run(self) -> None:
        cluster, handler = self._cluster, kept_in(self._drifted, NODE_CLAIMS, objects.NodeClaim, _node_if_drifted)
        drift = Informer(self._client, handler, cluster.problems, cluster.config.api.watch_timeout)
        annotate = partial(paced, self._annotate, _MARK_INTERVAL)
        simulate = partial(paced, self._simulate, _SIMULATION_INTERVAL)
        await keep_all_running({"nodeclaims": drift.run, "kept-nodes": annotate, "spare-nodes": simulate})

    async def _annotate(self) -> None:
        """Karpenter's annotation would also keep it from replacing a node that has drifted."""
        nodes, wanted = self._cluster.nodes, self._guard.kept(time.time()) - set(self._drifted.values())
        self._mark.keep(wanted, nodes.named(self._cluster[NodeMarks].kept), self._writes)

    async def _simulate(self) -> None:
        simulation = self._guard.start_simulation(time.time())
        async for pod in in_slices(simulation.pods()):
            if candidate := await self._describe(pod):
                simulation.place(candidate)
        self._guard.finish(simulation, time.time())

    async def _describe(self, pod: Pod) -> Candidate | None:
        """One pod speaks for the others of its template. An operator's may differ in volumes, or in anything else."""
        is_alike = pod.workload is not None and pod.workload.kind in _OF_ONE_TEMPLATE
        key = (pod.workload, pod.revision, id(pod.resources)) if is_alike else pod.uid
        if not (described := self._described.get(key) or self._described.get(pod.uid)):
            try:
                described = await PodDetails(self._client, self._cluster).candidate(pod, pod.resources.estimate)
            except ApiError as error:
                log.debug("%s is not known to be spare: %s", pod.node, error)
                return None
            if described is None:
                return None
            self._described[pod.uid if described.source.spec.pvc_names else key] = described
        return described._replace(pod=pod)

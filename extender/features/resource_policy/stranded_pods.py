"""Has the owner replace a pod that its unit affinity keeps Pending, or else says so in an event."""

import logging
import time

from cachetools import TTLCache

from extender import metrics
from extender.features.resource_policy.stranded import is_outdated, is_stranded, objection
from extender.kube.client import ApiError, Client
from extender.kube.pods import read_pod
from extender.moves.mover import evict
from extender.runtime.events import Events
from extender.runtime.pacing import in_slices, paced
from extender.runtime.writes import WriteQueue
from extender.scheduling import unit_affinity
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod, Workload

log = logging.getLogger(__name__)

_INTERVAL = 2
_MOST_PER_WORKLOAD = 20  # in a round
_REMEMBERED_SECONDS, _LEFT_SECONDS = 600, 60
_CAUSE = "Its node affinity, which cannot be changed, does not name the units of its ResourcePolicy as they are now"


class StrandedPods:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events) -> None:
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._events = events
        # By the units that were due: the replicas that there were at the first eviction, by UID.
        self._originals: TTLCache[tuple[Workload, str], set[str]] = TTLCache(5000, _REMEMBERED_SECONDS)
        self._left: TTLCache[str, bool] = TTLCache(50_000, _LEFT_SECONDS)

    async def run(self) -> None:
        await paced(self._round, _INTERVAL)

    async def _round(self) -> None:
        cluster, outdated = self._cluster, dict[Workload | str, list[Pod]]()
        async for pod in in_slices(list(cluster.pending.values())):
            if is_outdated(cluster, pod):
                outdated.setdefault(pod.workload or pod.uid, []).append(pod)
        async for pods in in_slices(outdated.values()):
            await self._replace(pods)

    async def _replace(self, pods: list[Pod]) -> None:
        """One goes first, and the rest only if its replacement shows that the webhook is reached."""
        cluster, workload = self._cluster, pods[0].workload
        key = workload and (workload, repr(unit_affinity.due(cluster, pods[0]).units))
        originals = self._originals.get(key) if key else None
        replicas = {one.uid for one in cluster.replicas.get(workload, ())} if workload else set()
        if originals and replicas <= originals:
            return
        is_vain = originals is not None and any(pod.uid not in originals for pod in pods)
        for pod in [pod for pod in pods if pod.uid not in self._left][: _MOST_PER_WORKLOAD if originals else 1]:
            if cluster.pending.get(pod.uid) is not pod or not is_stranded(cluster, pod, time.time()):
                return
            self._left[pod.uid] = True
            if why := "the webhook did not reach the last replacement" if is_vain else await self._evict(pod):
                self._events.record(pod, "Warning", "OutdatedUnitAffinity", f"{_CAUSE}. Recreate it: {why}", news=why)
            elif key:
                self._originals.setdefault(key, replicas)

    async def _evict(self, pod: Pod) -> str | None:
        """Returns why not. The version makes sure that it is still unbound."""
        try:
            if (source := await read_pod(self._client, pod)) is None or source.spec.node_name:
                return None
            is_dry_run = self._cluster.config.rebalance.dry_run
            if why := "rebalance.dryRun is set" if is_dry_run else objection(pod, source, time.time()):
                return why
            await evict(self._client, self._writes, pod, source.metadata.resource_version)
        except ApiError as error:
            if error.status != 409:
                return f"its eviction failed: {error}"
            del self._left[pod.uid]
            return None
        metrics.EVICTIONS.labels("unit-affinity", "evicted").inc()
        self._events.record(pod, "Normal", "EvictedForUnitAffinity", f"{_CAUSE}, so its owner replaces it")
        log.info("%s: evicted, as its unit affinity is out of date", pod.key)
        return None

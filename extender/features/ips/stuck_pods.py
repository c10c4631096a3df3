"""Evicts the pods that are bound to a node with no IP for them."""

import asyncio
import logging
import time
from collections.abc import Container

from cachetools import TTLCache

from extender import metrics
from extender.features.ips.rescue import Rescue
from extender.features.rebalance.rebalancer import Eviction
from extender.kube.client import ApiError, Client
from extender.moves.candidate import Candidate
from extender.moves.mover import evict, recall_moves, record_of
from extender.moves.pod_details import PodDetails
from extender.moves.volumes import volumes_of
from extender.runtime.events import Events
from extender.runtime.pacing import in_slices, paced
from extender.runtime.writes import WriteQueue
from extender.state.cluster import Cluster

log = logging.getLogger(__name__)

_INTERVAL = 1
_EVICTED = "EvictedForIp"


class StuckPods:
    def __init__(
        self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events, schedulers: Container[str]
    ) -> None:
        """It moves the pods of those schedulers."""
        self._schedulers = schedulers
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._events = events
        self._tried: TTLCache[str, bool] = TTLCache(50_000, cluster.config.ip.stuck_after)

    async def run(self) -> None:
        while not self._cluster.ips.events.stuck():
            await asyncio.sleep(_INTERVAL)
        await recall_moves(self._client, self._cluster, _EVICTED)  # or each leader would try a hopeless workload anew
        await paced(self._round, _INTERVAL)

    async def _round(self) -> None:
        cluster = self._cluster
        if not cluster.ips.events.stuck():
            return
        rescue = Rescue(cluster, time.time(), self._schedulers)
        async for pod in in_slices(rescue.pods(self._tried)):
            if rescue.is_spent:
                break
            self._tried[pod.uid] = True
            try:
                source = await PodDetails(self._client, 0).scheduled_pod(pod)
                if source is None or source.status.pod_ip:
                    continue
                volumes = await volumes_of(self._client, cluster.holds.pvcs, pod.namespace, source.spec)
            except ApiError as error:
                log.warning("%s has no IP, and cannot be moved: %s", pod.key, error)
                continue
            if eviction := rescue.eviction(Candidate(pod, source, cluster.estimates.of(pod, time.time()), volumes)):
                await self._evict(eviction)
        async for pod, why in in_slices(rescue.left.items()):
            self._events.record(pod, "Warning", "StuckWithoutIp", f"Not evicted from {pod.node}: {why}", news=why)

    async def _evict(self, eviction: Eviction) -> None:
        """The API server asks no disruption budget about a pod that is still Pending."""
        candidate, message, result = eviction.plan.candidate, eviction.message, "dry-run"
        try:
            if self._cluster.config.rebalance.dry_run:
                self._events.record(candidate.pod, "Normal", "WouldRebalance", message)
            else:
                await evict(self._client, self._writes, candidate.pod, candidate.source.metadata.resource_version)
                self._events.record(candidate.pod, "Normal", _EVICTED, message, record_of(eviction.move))
                result = "evicted"
        except ApiError as error:
            self._cluster.moves.cancel(eviction.move)
            result, message = "failed", f"Not evicted: {error}"
        metrics.EVICTIONS.labels(eviction.strategy, result).inc()
        log.log(logging.WARNING if result == "failed" else logging.INFO, "%s: %s", candidate.pod.key, message)

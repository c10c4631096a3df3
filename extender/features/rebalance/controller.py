"""Runs the rebalancer's rounds: fetches what it asks about, evicts, and leaves an event for each move."""

import asyncio
import logging
import time
from collections.abc import Container

from cachetools import TTLCache

from extender import metrics
from extender.features.rebalance.rebalancer import HOT_NODE, Errand, Eviction, Rebalancer, Round
from extender.kube.client import ApiError, Client
from extender.moves.candidate import Candidate
from extender.moves.mover import evict, recall_moves, record_of
from extender.moves.pod_details import PodDetails
from extender.moves.volumes import volumes_of
from extender.runtime.events import Events
from extender.runtime.pacing import backoff, in_slices
from extender.runtime.writes import WriteQueue
from extender.state.cluster import Cluster

log = logging.getLogger(__name__)

_IMMOVABLE_SECONDS = 900  # so that a node that stays hot does not have its pods fetched in every round
MOVED = "Rebalanced"


class Rebalancing:
    def __init__(
        self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events, schedulers: Container[str]
    ) -> None:
        """It moves the pods of those schedulers."""
        self._schedulers = schedulers
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._events = events
        self._rebalancer = Rebalancer(cluster)
        self._immovable: TTLCache[tuple[str, str], bool] = TTLCache(50_000, _IMMOVABLE_SECONDS)  # by UID and version

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_heat())
            failures = 0
            while not await self._recall_moves():
                failures += 1
                await asyncio.sleep(backoff(failures, longest=60))
            while True:
                await asyncio.sleep(self._cluster.config.rebalance.interval)
                await self._round()

    async def _watch_heat(self) -> None:
        while True:
            self._rebalancer.heat.observe(time.time())
            await asyncio.sleep(self._cluster.config.load.poll_interval / 2)

    async def _recall_moves(self) -> bool:
        try:
            await recall_moves(self._client, self._cluster, MOVED)
        except ApiError as error:
            log.warning("no rebalancing until earlier moves can be read: %s", error)
            return False
        return True

    async def _round(self) -> None:
        current = self._rebalancer.start_round(self._schedulers, time.time())
        details = PodDetails(self._client, self._cluster.usage.fresh_after(time.time()))
        failed: set[str] = set()  # one strategy goes on without the other, as returns need no pod metrics
        async for errand in in_slices(current.errands()):
            if errand.strategy in failed:
                continue
            try:
                candidates = await self._describe(errand, details)
            except ApiError as error:
                log.warning("no more %s moves in this round: %s", errand.strategy, error)
                failed.add(errand.strategy)
                continue
            for pod in (one.pod for one in candidates if not current.may_move(one)):
                self._immovable[pod.uid, pod.version] = True
            async for eviction in in_slices(current.evictions(errand, candidates, time.time())):
                if eviction:
                    await self._evict(current, eviction)

    async def _describe(self, errand: Errand, details: PodDetails) -> list[Candidate]:
        candidates, estimates = [], self._cluster.estimates
        for pod in (pod for pod in errand.pods if (pod.uid, pod.version) not in self._immovable):
            load = await details.usage(pod) if errand.strategy == HOT_NODE else estimates.of(pod, time.time())
            if load and (source := await details.scheduled_pod(pod)):
                volumes = await volumes_of(self._client, self._cluster.holds.pvcs, pod.namespace, source.spec)
                candidates.append(Candidate(pod, source, load, volumes))
        return candidates

    async def _evict(self, current: Round, eviction: Eviction) -> None:
        pod, message = eviction.plan.candidate.pod, eviction.message
        if self._cluster.config.rebalance.dry_run:
            self._events.record(pod, "Normal", "WouldRebalance", message)
            result = "dry-run"
        else:
            try:
                await evict(self._client, self._writes, pod)
                self._events.record(pod, "Normal", MOVED, message, record_of(eviction.move))
                result = "evicted"
            except ApiError as error:
                if error.is_definite or error.status == 500:  # which means that two budgets cover it
                    current.refused(eviction)
                else:
                    self._cluster.moves.cancel(eviction.move)
                result, message = "blocked" if error.status == 429 else "failed", f"Not evicted: {error}"
        metrics.EVICTIONS.labels(eviction.strategy, result).inc()
        log.log(logging.WARNING if result == "failed" else logging.INFO, "%s: %s", pod.key, message)

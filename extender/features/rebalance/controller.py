"""Runs the rebalancer's rounds: fetches what it asks about, and hands its moves to the mover."""

import asyncio
import logging
import time

from cachetools import TTLCache

from extender.features.feature import Runtime
from extender.features.load.config import LoadConfig
from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.rebalancer import HOT_NODE, MOVED, CandidateBatch, Rebalancer
from extender.kube.client import ApiError
from extender.moves.candidate import Candidate
from extender.moves.pod_details import PodDetails
from extender.runtime.pacing import in_slices
from extender.state import Cluster

log = logging.getLogger(__name__)

_IMMOVABLE_SECONDS = 900  # so that a node that stays hot does not have its pods fetched in every round


class Rebalancing:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster = cluster
        self._runtime = runtime
        self._rebalancer = Rebalancer(cluster)
        self._immovable: TTLCache[tuple[str, str], bool] = TTLCache(50_000, _IMMOVABLE_SECONDS)  # by UID and version

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_heat())
            await self._runtime.mover.recall(MOVED)
            while True:
                await asyncio.sleep(self._cluster.config[RebalanceConfig].interval)
                await self._round()

    async def _watch_heat(self) -> None:
        while True:
            self._rebalancer.heat.observe(time.time())
            await asyncio.sleep(self._cluster.config[LoadConfig].poll_interval / 2)

    async def _round(self) -> None:
        current = self._rebalancer.start_round(self._runtime.schedulers, time.time())
        details = PodDetails(self._runtime.client, self._cluster)
        failed: set[str] = set()  # one strategy goes on without the other, as returns need no pod metrics
        async for batch in in_slices(current.batches()):
            if batch.strategy in failed:
                continue
            try:
                candidates = await self._describe(batch, details)
            except ApiError as error:
                log.warning("no more %s moves in this round: %s", batch.strategy, error)
                failed.add(batch.strategy)
                continue
            for pod in (one.pod for one in candidates if not current.may_move(one)):
                self._immovable[pod.uid, pod.version] = True
            async for proposal in in_slices(current.evictions(batch, candidates, time.time())):
                if proposal:
                    await self._runtime.mover.carry_out(proposal)

    async def _describe(self, batch: CandidateBatch, details: PodDetails) -> list[Candidate]:
        candidates, estimates = [], self._cluster.estimates
        for pod in (pod for pod in batch.pods if (pod.uid, pod.version) not in self._immovable):
            load = await details.usage(pod) if batch.strategy == HOT_NODE else estimates.of(pod, time.time())
            if load and (candidate := await details.candidate(pod, load)):
                candidates.append(candidate)
        return candidates

"""Evicts the pods that are bound to a node with no IP for them."""

import asyncio
import logging
import time

from cachetools import TTLCache

from extender.features.feature import Runtime
from extender.features.ips.config import IpConfig
from extender.features.ips.limits import IpLimits
from extender.features.ips.rescue import EVICTED, Rescue
from extender.kube.client import ApiError
from extender.moves.pod_details import PodDetails
from extender.runtime.pacing import in_slices, paced
from extender.state import Cluster

log = logging.getLogger(__name__)

_INTERVAL = 1


class StuckPods:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster = cluster
        self._runtime = runtime
        self._tried: TTLCache[str, bool] = TTLCache(50_000, cluster.config[IpConfig].stuck_after)

    async def run(self) -> None:
        while not self._cluster[IpLimits].events.stuck():
            await asyncio.sleep(_INTERVAL)
        await self._runtime.mover.recall(EVICTED)  # or each leader would try a hopeless workload anew
        await paced(self._round, _INTERVAL)

    async def _round(self) -> None:
        cluster = self._cluster
        if not cluster[IpLimits].events.stuck():
            return
        rescue = Rescue(cluster, time.time(), self._runtime.schedulers)
        async for pod in in_slices(rescue.pods(self._tried)):
            if rescue.is_spent:
                break
            self._tried[pod.uid] = True
            try:
                load = cluster.estimates.of(pod, time.time())
                candidate = await PodDetails(self._runtime.client, cluster).candidate(pod, load)
            except ApiError as error:
                log.warning("%s has no IP, and cannot be moved: %s", pod.key, error)
                continue
            if candidate and not candidate.source.status.pod_ip and (proposal := rescue.eviction(candidate)):
                await self._runtime.mover.carry_out(proposal)
        async for pod, why in in_slices(rescue.left.items()):
            message = f"Not evicted from {pod.node}: {why}"
            self._runtime.events.record(pod, "Warning", "StuckWithoutIp", message, news=why)

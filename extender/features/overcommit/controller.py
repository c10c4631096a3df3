"""Writes the nodes' offers, and carries out the evictions that services need."""

import heapq
import logging
import time
from functools import partial

from extender.base.jit import Floats
from extender.features.feature import Runtime
from extender.features.overcommit.config import OvercommitConfig
from extender.features.overcommit.offers import Change, Offers
from extender.features.overcommit.reclaim import Reclaim
from extender.features.slo_config import KOORDINATOR_RUNS, SloConfig
from extender.kube.client import ApiError, Write
from extender.kube.resources import NODES
from extender.moves.pod_details import PodDetails
from extender.runtime.pacing import in_slices, paced
from extender.runtime.writes import WriteQueue
from extender.state import Cluster

log = logging.getLogger(__name__)

_SHARE_OF_WRITES = 0.2
_RECLAIM_INTERVAL = 2


async def set_offer(cluster: Cluster, name: str, spare: Floats) -> Write | None:
    patch = cluster[Offers].patch(name, spare, time.time())
    return Write("patch", NODES.at(name=name, subresource="status"), patch) if patch else None


async def most_urgent(cluster: Cluster, now: float) -> list[Change]:
    """As many as one round may write."""
    most = _SHARE_OF_WRITES * cluster.config.api.writes_per_second * cluster.config[OvercommitConfig].interval
    changes = [one async for one in in_slices(cluster[Offers].changes(now)) if one]
    return heapq.nlargest(max(int(most), 1), changes, key=lambda one: one.urgency)


async def keep_offers(cluster: Cluster, writes: WriteQueue) -> None:
    async def publish() -> None:
        has_koordinator = cluster[SloConfig].has_koordinator
        cluster.problems.note("Overcommit", "is off", KOORDINATOR_RUNS * has_koordinator)
        for _, name, spare in () if has_koordinator else await most_urgent(cluster, time.time()):
            writes.add("batch-offer", name, partial(set_offer, cluster, name, spare))

    await paced(publish, cluster.config[OvercommitConfig].interval)


async def keep_reclaiming(cluster: Cluster, runtime: Runtime) -> None:
    reclaim = Reclaim(cluster, runtime.schedulers, runtime.rejections)

    async def one_round() -> None:
        details = PodDetails(runtime.client, cluster)
        async for shortage in in_slices(reclaim.shortages(time.time())):
            if shortage is None:
                continue
            try:
                candidates = [await details.candidate(pod, pod.resources.batch) for pod in shortage.victims]
            except ApiError as error:
                log.warning("no Batch pod is evicted in this round: %s", error)
                return
            for proposal in reclaim.evictions(shortage, list(filter(None, candidates))):
                await runtime.mover.carry_out(proposal)

    await paced(one_round, _RECLAIM_INTERVAL)

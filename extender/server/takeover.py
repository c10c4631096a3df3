"""What a replica does before it places its first pod: learn all that the last leader did, and void all that it sent."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from extender.kube.client import ApiError, Client
from extender.kube.pods import fence
from extender.runtime import metrics
from extender.runtime.caches import Caches
from extender.runtime.pacing import backoff
from extender.scheduling import limits_on
from extender.server.metrics import TAKEOVERS
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

_WORKERS = 32
_FENCE_SECONDS = 60  # by then the API server has dropped whatever the last leader's calls had left with it
_ALL_WAIT_SECONDS = 5
_POLL_SECONDS = 0.05


async def take_over(client: Client, cluster: Cluster, sources: Caches, begin: Callable[[], None]) -> None:
    """Calls `begin` once pods may be placed. If voiding takes long, only the pods under the same limits wait for it."""
    await sources.catch_up()
    is_named = cluster.config.scheduler_name is not None  # otherwise any pod may be ours
    ours = [pod for pod in cluster.pending.values() if pod.scheduler in cluster.schedulers or not is_named]
    bindable = [pod for pod in ours if not (pod.terminating or pod.spec.scheduling_gates) and limits_on(cluster, pod)]
    async with asyncio.TaskGroup() as tasks:
        voiding = tasks.create_task(_void_bindings(client, cluster, bindable))
        await asyncio.wait([voiding], timeout=_ALL_WAIT_SECONDS)
        for pod in ours:
            if (current := cluster.pending.get(pod.uid)) and pod.scheduler in cluster.schedulers:
                cluster.nominations.recall(current, time.time())
        if not voiding.done():
            cluster.limits_in_doubt = {limit for pod in bindable for limit in limits_on(cluster, pod)}
            log.warning("writes to pending pods are slow or failing, so pods under their limits wait")
        begin()
        TAKEOVERS.inc()
        log.info("took over, with %d pending pods under a limit", len(bindable))
        try:
            await voiding
        finally:
            cluster.limits_in_doubt = set()


async def _void_bindings(client: Client, cluster: Cluster, pods: list[Pod]) -> None:
    fenced: list[Pod] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(_FENCE_SECONDS), asyncio.TaskGroup() as workers:
            queue = iter(pods)
            for _ in range(min(_WORKERS, len(pods))):
                workers.create_task(_fence_each(client, queue, fenced))
    while fenced := [pod for pod in fenced if cluster.pending.get(pod.uid) is pod]:
        await asyncio.sleep(_POLL_SECONDS)  # for the watch to show whether our write or a binding came first


async def _fence_each(client: Client, queue: Iterator[Pod], fenced: list[Pod]) -> None:
    """A binding names one version of its pod, so any write to the pod voids it."""
    for pod in queue:
        failures = 0
        while (error := await _try_to_fence(client, pod)) and (error.status == 429 or not error.is_definite):
            failures += 1
            await asyncio.sleep(backoff(failures))
        if error and error.status not in (404, 409):
            log.warning("%s: a binding by the last leader could still land: %s", pod.key, error)
        else:
            fenced.append(pod)


async def _try_to_fence(client: Client, pod: Pod) -> ApiError | None:
    try:
        await fence(client, pod, pod.version)
    except ApiError as error:
        metrics.WRITES.labels("fence", "failed").inc(error.status not in (404, 409))
        return error
    metrics.WRITES.labels("fence", "done").inc()
    return None

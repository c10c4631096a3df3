"""All the sources of a live cluster, started in order, and how current they are."""

import asyncio
import time
from contextlib import suppress

from extender.cluster.state import Cluster
from extender.kube.client import Client
from extender.sources.feeds import feeds
from extender.sources.informer import Informer
from extender.sources.load_poller import LoadPoller
from extender.sources.pod_usage import PodUsagePoller

_FIRST_READINGS_SECONDS = 5


async def read_once(client: Client, cluster: Cluster) -> None:
    """For tools that want one look and no watch. Raises ApiError."""
    for feed in feeds(cluster):
        await Informer(client, feed, cluster.problems, 0).list_once()
    await LoadPoller(client, cluster).poll()
    if cluster.config.load.learns:
        await PodUsagePoller(client, cluster).poll()


class LiveSources:
    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._cluster = cluster
        self._poller = LoadPoller(client, cluster)
        self._pod_poller = PodUsagePoller(client, cluster)
        self._synced = False
        watch_seconds = cluster.config.api.watch_timeout
        self.informers = [Informer(client, feed, cluster.problems, watch_seconds) for feed in feeds(cluster)]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self.informers:
                tasks.create_task(informer.run())
                await informer.synced.wait()
            tasks.create_task(self._poller.run())
            if self._cluster.config.load.learns:
                tasks.create_task(self._pod_poller.run())
            with suppress(TimeoutError):  # worth a moment, but a missing signal must block no pod
                await asyncio.wait_for(self._poller.polled.wait(), _FIRST_READINGS_SECONDS)
            self._cluster.advance(time.time())
            self._synced = True

    def trouble(self) -> str | None:
        """Why the caches cannot be trusted now, if they cannot."""
        for informer in self.informers:
            if not informer.synced.is_set():
                return f"the cache of {informer.resource.plural} has not synced"
            if informer.age() > self._cluster.config.api.stale_after:
                return f"the cache of {informer.resource.plural} is stale"
        return None if self._synced else "waiting for the first load readings"

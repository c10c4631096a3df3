"""All the sources of a live cluster, started in order, and how current they are."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from extender.features.load.sources.node_usage import LoadPoller
from extender.features.load.sources.pod_usage import PodUsagePoller
from extender.kube.client import ApiError, Client
from extender.runtime.informer import Informer
from extender.runtime.tasks import keep_running
from extender.state.cluster import Cluster
from extender.state.feeds import feeds

log = logging.getLogger(__name__)

_FIRST_READINGS_SECONDS = 5
_POLL_SECONDS = 0.05


async def read_once(client: Client, cluster: Cluster) -> list[str]:
    """For tools that want one look and no watch. Returns what could not be read, and is lost. Raises ApiError."""
    losses = []
    for feed in feeds(cluster):
        informer = Informer(client, feed, cluster.problems, 0)
        try:
            await informer.list_once()
        except ApiError as error:
            if not feed.optional:
                raise
            losses.append(f"{error}, so {feed.optional.loss}")
            log.log(logging.INFO if informer.is_excused else logging.WARNING, "%s", losses[-1])
            feed.optional.set_readable(False)
        else:
            if feed.optional:
                feed.optional.set_readable(True)
    await LoadPoller(client, cluster).poll()
    if cluster.config.load.learns:
        await PodUsagePoller(client, cluster).poll()
    return losses


async def _await_proof(informer: Informer) -> None:
    deadline = time.monotonic() + (informer.optional.patience if informer.optional else math.inf)
    while not informer.is_proven and time.monotonic() < deadline:
        if informer.optional and informer.is_forbidden:
            return
        await asyncio.sleep(_POLL_SECONDS)


async def _await_proofs(informers: Iterable[Informer]) -> None:
    await asyncio.gather(*map(_await_proof, informers))


class LiveSources:
    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._cluster = cluster
        self._poller = LoadPoller(client, cluster)
        self._pod_poller = PodUsagePoller(client, cluster)
        self._synced = False
        self._given_up: set[Informer] = set()  # until their proof comes
        watch_seconds = cluster.config.api.watch_timeout
        self.informers = [Informer(client, feed, cluster.problems, watch_seconds) for feed in feeds(cluster)]
        self._essential = [informer for informer in self.informers if not informer.optional]
        cluster.is_watched = True

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for place, informer in enumerate(self.informers):
                if not informer.optional:  # pods are seated by their node and policy; the rest come in any order
                    await self._await_first_lists(self.informers[:place])
                tasks.create_task(keep_running(informer.name, informer.run))
            await self._await_first_lists(self.informers)
            tasks.create_task(keep_running("load", self._poller.run))
            if self._cluster.config.load.learns:
                tasks.create_task(keep_running("pod-usage", self._pod_poller.run))
            with suppress(TimeoutError):  # worth a moment, but a missing signal must block no pod
                await asyncio.wait_for(self._poller.polled.wait(), _FIRST_READINGS_SECONDS)
            self.review()
            self._cluster.advance(time.time())
            self._synced = True

    async def _await_first_lists(self, informers: list[Informer]) -> None:
        """Patience runs once for each, and only when the long lists are done, which would crowd the others out."""
        await _await_proofs(informer for informer in informers if not informer.optional)
        await _await_proofs(informer for informer in informers if informer not in self._given_up)
        self._given_up = {informer for informer in informers if not informer.is_proven}

    async def catch_up(self) -> None:
        """Returns once each cache holds all that was written before the call, or is marked as unread."""
        for informer in self.informers:
            informer.ask_for_proof()
        await _await_proofs(self.informers)
        self._given_up = {informer for informer in self.informers if not informer.is_proven}
        self.review()

    def is_current(self, informer: Informer) -> bool:
        """Or need not be: this is what alerts go by."""
        return self._is_read(informer) or informer.is_excused

    def _is_read(self, informer: Informer) -> bool:
        return informer not in self._given_up and informer.age() <= self._cluster.config.api.stale_after

    def review(self) -> None:
        """Tell the rules which optional caches they must do without."""
        cluster = self._cluster
        self._given_up = {informer for informer in self._given_up if not informer.is_proven}
        for informer in self.informers:
            if optional := informer.optional:
                optional.set_readable(self._is_read(informer))
                is_missed = informer.is_absent and optional.is_asked_for
                is_fine = (self.is_current(informer) and not is_missed) or not self._synced
                fault = "" if is_fine else f"cannot be read; {optional.loss}"
                cluster.problems.note(informer.resource.kind, informer.label or "list", fault)

    def trouble(self) -> str | None:
        """Why no pod can be placed now, if none can."""
        for informer in self._essential:
            if not informer.is_synced:
                return f"the cache of {informer.resource.plural} has not synced"
            if informer.age() > self._cluster.config.api.stale_after:
                return f"the cache of {informer.resource.plural} is stale"
        return None if self._synced else "waiting for the first answers of the optional sources"

"""One replica without its ports: the one place that wires sources, verbs and controllers together."""

import asyncio
import logging
import time
from collections.abc import Callable, Container
from functools import cached_property, partial
from typing import NamedTuple

from extender import metrics
from extender.app.leftovers import keep_clean
from extender.features.autoscaling.controllers.jobs import Autoscaling
from extender.features.ips.condition import keep_ip_conditions
from extender.features.ips.stuck_pods import StuckPods
from extender.features.rebalance.controller import Rebalancing
from extender.features.resource_policy.marks import PodMarks
from extender.features.resource_policy.owners import Owners
from extender.features.resource_policy.status import keep_statuses
from extender.features.resource_policy.stranded_pods import StrandedPods
from extender.features.resource_policy.unit_labels import UnitLabels
from extender.kube.client import Client
from extender.kube.resources import PODS, POLICIES
from extender.runtime.caches import LiveSources
from extender.runtime.events import Events
from extender.runtime.leadership import Elector, Follower
from extender.runtime.tasks import Job, keep_all_running
from extender.runtime.writes import WriteQueue
from extender.scheduling.placer import Placer
from extender.server.binder import ApiBinder, MemoryBinder
from extender.server.claim_expiry import ClaimExpiry
from extender.server.mandate import Mandate
from extender.server.retry import Retries
from extender.server.verbs import Verbs
from extender.state.cluster import Cluster
from extender.state.schedulers import AnyScheduler
from extender.tools.shadow.observer import CountedEvents, Observer

log = logging.getLogger(__name__)

TICK = 0.25


class Lease(NamedTuple):
    namespace: str
    name: str
    hostname: str
    is_ours: bool  # we compete for it; otherwise it is kube-scheduler's


class Replica:
    """As it is, it serves a cluster that was read from files."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._placer = Placer(cluster)

    @cached_property
    def verbs(self) -> Verbs:
        return Verbs(self._placer, MemoryBinder(self._placer), Events(None).warn_about)

    def cache_trouble(self) -> str | None:
        return None

    def trouble(self) -> str | None:
        """Why no calls should be sent here, if they should not."""
        return None

    async def admit(self) -> str | None:
        """Why a call cannot be answered, if it cannot."""
        return None

    def is_leader(self) -> bool:
        return True

    def export_gauges(self) -> None:
        cluster = self.cluster
        metrics.LEADER.set_function(self.is_leader)
        metrics.OPEN_CLAIMS.set_function(lambda: len(cluster.claims.open))
        metrics.BROKEN_OBJECTS.set_function(lambda: len(cluster.problems))
        metrics.STUCK_PODS.set_function(lambda: len(cluster.ips.events.stuck()))
        metrics.NODES.set_function(lambda: cluster.nodes.present.sum())
        metrics.PODS.set_function(lambda: len(cluster.pods))
        metrics.FRESH_NODES.set_function(lambda: (cluster.usage.read_at > cluster.usage.fresh_after(time.time())).sum())

    def jobs(self) -> dict[str, Job]:
        return {"clock": self._keep_time, "claims": ClaimExpiry(self.cluster, None).run}

    async def _keep_time(self) -> None:
        while True:
            self._tick()
            await asyncio.sleep(TICK)

    def _tick(self) -> None:
        self.cluster.advance(time.time())


class WatchingReplica(Replica):
    """Its cluster follows an API server."""

    def __init__(self, cluster: Cluster, client: Client) -> None:
        super().__init__(cluster)
        self._client = client
        self._sources = LiveSources(client, cluster)

    def cache_trouble(self) -> str | None:
        return self._sources.trouble()

    def trouble(self) -> str | None:
        return self.cache_trouble()

    def export_gauges(self) -> None:
        super().export_gauges()
        for informer in self._sources.informers:
            resource = informer.name
            metrics.CACHE_AGE.labels(resource).set_function(informer.age)
            metrics.SOURCE_UP.labels(resource).set_function(partial(self._sources.is_current, informer))

    def _tick(self) -> None:
        self._sources.review()
        super()._tick()


class LiveReplica(WatchingReplica):
    def __init__(self, cluster: Cluster, client: Client, lease: Lease | None, *, has_webhook: bool = False) -> None:
        super().__init__(cluster, client)
        self._has_webhook = has_webhook
        self._leadership = None
        if lease:
            role = Elector if lease.is_ours else Follower
            self._leadership = role(client, lease.namespace, lease.name, lease.hostname)
        self._mandate = Mandate(client, cluster, self._sources, self._leadership)
        self._writes = WriteQueue(client, cluster.config.api.writes_per_second, self._may_write)
        self._events = Events(self._writes)
        self._labels = UnitLabels(Owners(client), self._events)
        own_writes = WriteQueue(client, cluster.config.api.writes_per_second, self._may_write)
        self._autoscaling = Autoscaling(cluster, client, own_writes, self._events)

    @cached_property
    def verbs(self) -> Verbs:
        binder = ApiBinder(self._placer, self._client, self._mandate, self._labels, self._autoscaling)
        return Verbs(self._placer, binder, self._events.warn_about)

    def trouble(self) -> str | None:
        # Claims live in one process, so of several replicas behind one URL only one may answer.
        is_standby = isinstance(self._leadership, Elector) and not self.is_leader()
        return self.cache_trouble() or ("another replica holds the lease" if is_standby else None)

    async def admit(self) -> str | None:
        return self.trouble() or await self._mandate.admit()

    def is_leader(self) -> bool:
        return self._leadership is None or self._leadership.term() is not None

    def _may_write(self) -> bool:
        return (self._leadership is None or self._mandate.term() is not None) and not self.cache_trouble()

    def export_gauges(self) -> None:
        super().export_gauges()
        metrics.WRITE_BACKLOG.set_function(lambda: len(self._writes))

    def jobs(self) -> dict[str, Job]:
        return ({"lease": self._leadership.run} if self._leadership else {}) | {
            "clock": self._keep_time,
            "claims": ClaimExpiry(self.cluster, self._client).run,
            "sources": self._sources.run,
            "takeover": self._mandate.run,
            "controllers": partial(_run_while, self._may_write, self._control),
        }

    async def _control(self) -> None:
        cluster, writes = self.cluster, self._writes
        by_policy: dict[str, Job] = {
            "marks": PodMarks(cluster, self._labels, writes).run,
            "statuses": partial(keep_statuses, cluster, writes),
        }
        if cluster.config.autoscaling.enabled:
            by_policy["autoscaling"] = partial(
                _run_while, lambda: cluster.autoscalers.are_steered, self._autoscaling.run
            )
        if self._has_webhook:
            by_policy["stranded-pods"] = StrandedPods(cluster, self._client, writes, self._events).run
        if cluster.config.ip.publish:
            by_policy["ip-condition"] = partial(keep_ip_conditions, cluster, self._client, writes)
        by_policy |= _evictions(cluster, self._client, writes, self._events, cluster.schedulers)
        log.info("controllers start")
        try:
            await keep_all_running(
                {
                    "writes": writes.run,
                    "clean-up": partial(keep_clean, cluster, self._client, writes),
                    "retries": Retries(self._placer, writes).run,
                    # Without the policies, these would take every pod to have none.
                    "policies": partial(
                        _run_while, lambda: POLICIES not in cluster.unread, partial(keep_all_running, by_policy)
                    ),
                }
            )
        finally:
            log.info("controllers stop")


class ShadowReplica(WatchingReplica):
    """It watches as a live one does, and has nothing that could write."""

    def __init__(self, cluster: Cluster, client: Client) -> None:
        super().__init__(cluster, client)
        (pods,) = (informer for informer in self._sources.informers if informer.name == PODS.plural)
        self.observer = Observer(cluster, client, pods)

    def jobs(self) -> dict[str, Job]:
        closed = WriteQueue(self._client, 1, may_write=lambda: False)
        dry_runs = _evictions(self.cluster, self._client, closed, CountedEvents(self.observer.ledger), AnyScheduler())
        watching = partial(keep_all_running, dry_runs | {"observer": self.observer.run})
        return {
            "clock": self._keep_time,
            "sources": self._sources.run,
            "shadow": partial(_run_while, lambda: not self.trouble(), watching),
        }


def _evictions(
    cluster: Cluster, client: Client, writes: WriteQueue, events: Events, schedulers: Container[str]
) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    if cluster.config.rebalance.enabled:
        jobs["rebalance"] = Rebalancing(cluster, client, writes, events, schedulers).run
    if cluster.config.ip.evicts_stuck_pods:
        jobs["stuck-pods"] = StuckPods(cluster, client, writes, events, schedulers).run
    return jobs


async def _run_while(holds: Callable[[], bool], job: Job) -> None:
    """Start the job afresh each time the condition becomes true, and cancel it when it no longer is."""
    while True:
        while not holds():
            await asyncio.sleep(TICK)
        task = asyncio.ensure_future(job())
        try:
            while holds():
                await asyncio.sleep(TICK)
        finally:
            task.cancel()
            await asyncio.wait([task])

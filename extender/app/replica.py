"""One replica without its ports: the one place that wires sources, verbs and controllers together."""

import asyncio
import logging
import time
from collections.abc import Iterable
from functools import cached_property, partial
from typing import NamedTuple

from extender.app.leftovers import keep_clean
from extender.features.feature import Features, Runtime, caches_of
from extender.kube.client import Client
from extender.kube.resources import PODS, POLICIES
from extender.moves.mover import Mover
from extender.runtime import metrics
from extender.runtime.events import Events
from extender.runtime.leadership import Elector, Follower
from extender.runtime.tasks import TICK, Job, keep_all_running, run_while
from extender.runtime.writes import WriteQueue
from extender.scheduling import Placer
from extender.server import metrics as gauges
from extender.server.binder import ApiBinder, MemoryBinder
from extender.server.leader_term import LeaderTerm
from extender.server.reservation_expiry import ReservationExpiry
from extender.server.retry import Retries
from extender.server.verbs import Verbs
from extender.state import Cluster
from extender.state.schedulers import AnyScheduler
from extender.tools.shadow.observer import CountedEvents, Observer

log = logging.getLogger(__name__)


class Lease(NamedTuple):
    namespace: str
    name: str
    hostname: str
    is_ours: bool  # we compete for it; otherwise it is kube-scheduler's


class Replica:
    """As it is, it serves a cluster that was read from files."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.preparing: str | None = None  # what the process must finish before it can answer
        self._placer = Placer(cluster)

    @cached_property
    def verbs(self) -> Verbs:
        return Verbs(self._placer, MemoryBinder(self._placer), Events(None))

    def stale_reason(self) -> str | None:
        return self.preparing

    def not_ready_reason(self) -> str | None:
        """Why no calls should be sent here, if they should not."""
        return self.stale_reason()

    async def admit(self) -> str | None:
        """Why a call cannot be answered, if it cannot."""
        return self.not_ready_reason()

    def is_leader(self) -> bool:
        return True

    def export_gauges(self) -> None:
        cluster = self.cluster
        metrics.LEADER.set_function(self.is_leader)
        gauges.OPEN_RESERVATIONS.set_function(lambda: len(cluster.reservations.open))
        metrics.BROKEN_OBJECTS.set_function(lambda: len(cluster.problems))
        gauges.NODES.set_function(lambda: cluster.nodes.present.sum())
        gauges.PODS.set_function(lambda: len(cluster.pods))

    def jobs(self) -> dict[str, Job]:
        return {"clock": self._keep_time, "claims": ReservationExpiry(self.cluster, None).run}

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
        self._sources = caches_of(cluster, client)

    def stale_reason(self) -> str | None:
        return self.preparing or self._sources.not_ready_reason()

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
        cluster.has_webhook = has_webhook
        self._leadership = None
        if lease:
            role = Elector if lease.is_ours else Follower
            self._leadership = role(client, lease.namespace, lease.name, lease.hostname)
        self._leader_term = LeaderTerm(client, cluster, self._sources, self._leadership)
        self._writes = WriteQueue(client, cluster.config.api.writes_per_second, self._may_write)
        self._events = Events(self._writes)

    @cached_property
    def verbs(self) -> Verbs:
        binder = ApiBinder(self._placer, self._client, self._leader_term, self._events)
        return Verbs(self._placer, binder, self._events)

    def not_ready_reason(self) -> str | None:
        # Reservations live in one process, so of several replicas behind one URL only one may answer.
        is_standby = isinstance(self._leadership, Elector) and not self.is_leader()
        return self.stale_reason() or ("another replica holds the lease" if is_standby else None)

    async def admit(self) -> str | None:
        return self.not_ready_reason() or await self._leader_term.admit()

    def is_leader(self) -> bool:
        return self._leadership is None or self._leadership.term() is not None

    def _may_write(self) -> bool:
        return (self._leadership is None or self._leader_term.term() is not None) and not self.stale_reason()

    def export_gauges(self) -> None:
        super().export_gauges()
        metrics.WRITE_BACKLOG.set_function(lambda: len(self._writes))

    def jobs(self) -> dict[str, Job]:
        return ({"lease": self._leadership.run} if self._leadership else {}) | {
            "clock": self._keep_time,
            "claims": ReservationExpiry(self.cluster, self._client).run,
            "sources": self._sources.run,
            "takeover": self._leader_term.run,
            "controllers": partial(run_while, self._may_write, self._control),
        }

    async def _control(self) -> None:
        cluster, client, writes, events = self.cluster, self._client, self._writes, self._events
        mover = Mover(cluster, client, writes, events)
        runtime = Runtime(client, writes, events, mover, cluster.schedulers, self._placer.rejections)
        by_policy = _together(one.controllers(runtime) | one.move_strategies(runtime) for one in cluster[Features])
        log.info("controllers start")
        # Without the policies, these would take every pod to have none.
        features = partial(run_while, lambda: POLICIES not in cluster.unread, partial(keep_all_running, by_policy))
        jobs: dict[str, Job] = {"writes": writes.run, "clean-up": partial(keep_clean, cluster, client, writes)}
        try:
            await keep_all_running(jobs | {"retries": Retries(self._placer, writes).run, "policies": features})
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
        events = CountedEvents(self.observer.ledger)
        mover = Mover(self.cluster, self._client, closed, events)
        runtime = Runtime(self._client, closed, events, mover, AnyScheduler(), self._placer.rejections)
        dry_runs = _together(feature.move_strategies(runtime) for feature in self.cluster[Features])
        watching = partial(keep_all_running, dry_runs | {"observer": self.observer.run})
        return {
            "clock": self._keep_time,
            "sources": self._sources.run,
            "shadow": partial(run_while, lambda: not self.not_ready_reason(), watching),
        }


def _together(of_each: Iterable[dict[str, Job]]) -> dict[str, Job]:
    jobs = [pair for jobs in of_each for pair in jobs.items()]
    assert len(dict(jobs)) == len(jobs), "two features have a job of one name"
    return dict(jobs)

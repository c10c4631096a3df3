"""The running service: the one place that wires sources, verbs and controllers together."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from extender import metrics
from extender.cluster.state import Cluster
from extender.config import DEFAULT_SCHEDULER, SAMPLED_SUFFIX, Config
from extender.controllers.events import Events
from extender.controllers.leadership import Elector, Follower
from extender.controllers.marks import keep_marks
from extender.controllers.policy_status import keep_statuses
from extender.controllers.rebalance import Rebalancing
from extender.controllers.retry import Retries
from extender.controllers.writes import WriteQueue
from extender.jit import compile_kernels
from extender.kube.client import Client, connect
from extender.placement.evaluation import Evaluation
from extender.placement.placer import Placer
from extender.server.admission import admission_app
from extender.server.listeners import Address, Tls, listening, serving_app, serving_routes
from extender.server.routes import status_app, verb_routes
from extender.server.verbs import Verbs
from extender.sources.claim_expiry import expire_claims
from extender.sources.live import LiveSources
from extender.sources.manifests import DEMO_CLUSTER, load_manifests, read_manifests

log = logging.getLogger(__name__)

_TICK = 0.1


class Lease(NamedTuple):
    namespace: str
    name: str
    hostname: str
    is_ours: bool  # we compete for it; otherwise it is kube-scheduler's


@dataclass(frozen=True)
class Options:
    config: Config
    kubeconfig: Path | None
    files: list[Path]  # if any, there is no API server
    listen: Address
    tls: Tls | None
    status_listen: Address
    webhook: tuple[Address, Tls] | None
    lease: Lease | None


class Service:
    def __init__(self, options: Options, client: Client | None) -> None:
        self._options = options
        self._client = client
        self._cluster = cluster = Cluster(options.config)
        self._placer = Placer(cluster)
        self._is_compiled = False
        self._schedulers_seen: set[str] = set()
        self._sources = self._writes = self._leadership = None
        if client:
            self._sources = LiveSources(client, cluster)
            self._writes = WriteQueue(client, options.config.api.writes_per_second, self._may_write)
            if lease := options.lease:
                role = Elector if lease.is_ours else Follower
                self._leadership = role(client, lease.namespace, lease.name, lease.hostname)
        else:
            load_manifests(cluster, read_manifests(options.files), time.time())
        self._events = Events(self._writes)
        self._export_gauges()

    def _cache_trouble(self) -> str | None:
        if not self._is_compiled:
            return "the kernels are compiling"
        return self._sources.trouble() if self._sources else None

    def _is_leader(self) -> bool:
        return self._leadership is None or self._leadership.is_leader()

    def _trouble(self) -> str | None:
        # Claims live in one process, so of several replicas behind one URL only one may answer.
        is_standby = isinstance(self._leadership, Elector) and not self._is_leader()
        return self._cache_trouble() or ("another replica holds the lease" if is_standby else None)

    def _may_write(self) -> bool:
        return self._is_leader() and not self._cache_trouble()

    def _on_filtered(self, evaluation: Evaluation) -> None:
        self._events.warn_about(evaluation)
        if len(self._schedulers_seen) < 100:
            self._schedulers_seen.add(evaluation.view.pod.spec.scheduler_name)

    def _our_schedulers(self) -> set[str]:
        configured = self._options.config.scheduler_name
        seen = {name.removesuffix(SAMPLED_SUFFIX) for name in self._schedulers_seen}
        names = {configured} if configured else seen or {DEFAULT_SCHEDULER}
        return names | {name + SAMPLED_SUFFIX for name in names}

    def _export_gauges(self) -> None:
        cluster = self._cluster
        metrics.READY.set_function(lambda: not self._trouble())
        metrics.LEADER.set_function(self._is_leader)
        metrics.OPEN_CLAIMS.set_function(lambda: len(cluster.claims.open))
        metrics.BROKEN_OBJECTS.set_function(lambda: len(cluster.problems))
        metrics.NODES.set_function(lambda: cluster.nodes.present.sum())
        metrics.PODS.set_function(lambda: len(cluster.pods))
        metrics.FRESH_NODES.set_function(lambda: (cluster.usage.read_at > cluster.usage.fresh_after(time.time())).sum())
        metrics.WRITE_BACKLOG.set_function(lambda: len(self._writes or ()))
        for informer in self._sources.informers if self._sources else ():
            metrics.CACHE_AGE.labels(informer.resource.plural).set_function(informer.age)

    async def run(self) -> None:
        options, cluster = self._options, self._cluster
        verbs = Verbs(self._placer, self._client, self._on_filtered)
        async with (
            listening(serving_app(status_app(self._trouble, verbs.later)), options.status_listen) as status_url,
            AsyncExitStack() as ports,
        ):
            url = await ports.enter_async_context(
                listening(serving_routes(verb_routes(verbs, self._trouble)), options.listen, options.tls)
            )
            if options.webhook:
                webhook = listening(serving_app(admission_app(cluster, self._cache_trouble)), *options.webhook)
                log.info("webhook on %s/mutate", await ports.enter_async_context(webhook))
            log.info("status on %s; loading the kernels", status_url)
            await asyncio.to_thread(compile_kernels)
            gc.collect()
            gc.freeze()  # the libraries' objects, which every full collection would otherwise walk
            gc.set_threshold(10_000)  # we make next to no cycles, so frequent passes find nothing
            self._is_compiled = True
            # The ports close first, so that bindings under way finish while we still watch and lead.
            async with asyncio.TaskGroup() as tasks, ports:
                for work in self._background_work(url):
                    tasks.create_task(work)
                await asyncio.Future()

    def _background_work(self, url: str) -> list[Coroutine[Any, Any, None]]:
        work = [self._keep_time(url), expire_claims(self._cluster, self._client)]
        if self._sources:
            work += [self._sources.run(), _run_while(self._may_write, self._control)]
        if self._leadership:
            work.append(self._leadership.run())
        return work

    async def _keep_time(self, url: str) -> None:
        was: str | None = "starting"
        while True:
            self._cluster.advance(time.time())
            if (trouble := self._trouble()) != was:
                nodes, pods = self._cluster.nodes.present.sum(), len(self._cluster.pods)
                log.info(f"not ready: {trouble}" if trouble else f"ready on {url}, with {nodes} nodes and {pods} pods")
                if not trouble and self._options.files == [DEMO_CLUSTER]:
                    print(_request_to_try(self._cluster, url), flush=True)
                was = trouble
            await asyncio.sleep(_TICK)

    async def _control(self) -> None:
        assert self._writes is not None and self._client
        log.info("controllers start")
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._writes.run())
                tasks.create_task(keep_marks(self._cluster, self._writes))
                tasks.create_task(keep_statuses(self._cluster, self._writes))
                tasks.create_task(Retries(self._placer, self._writes).run())
                if self._options.config.rebalance.enabled:
                    parts = self._cluster, self._client, self._writes, self._events
                    tasks.create_task(Rebalancing(*parts, self._our_schedulers).run())
        finally:
            log.info("controllers stop")


async def _run_while(holds: Callable[[], bool], work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Start the work afresh each time the condition becomes true, and cancel it when it no longer is."""
    while True:
        while not holds():
            await asyncio.sleep(_TICK)
        async with asyncio.TaskGroup() as group:
            task = group.create_task(work())
            while holds():
                await asyncio.sleep(_TICK)
            task.cancel()


def _request_to_try(cluster: Cluster, url: str) -> str:
    pod = {"metadata": {"name": "web-3", "labels": {"app": "web"}}}
    body = orjson.dumps({"Pod": pod, "NodeNames": cluster.nodes.existing()}).decode()
    return f"\nAsk where a web pod may go:\n\n  curl -s {url}/filter -d '{body}'\n"


async def serve(options: Options) -> None:
    """Runs until SIGTERM or SIGINT."""
    main = asyncio.current_task()
    assert main
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, main.cancel)
    try:
        async with AsyncExitStack() as stack:
            client = None if options.files else await stack.enter_async_context(connect(options.kubeconfig))
            await Service(options, client).run()
    except asyncio.CancelledError:
        log.info("stopped")

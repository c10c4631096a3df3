"""The running service: a replica, its ports, and its start and end."""

import asyncio
import gc
import logging
import signal
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import orjson
from aiohttp import web

from extender.app.replica import Lease, LiveReplica, Replica, ShadowReplica
from extender.base.jit import compile_kernels
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.registry import Config, new_cluster
from extender.kube.client import connect
from extender.kube.credentials import SERVICE_ACCOUNT
from extender.moves.config import MovesConfig
from extender.runtime.tasks import TICK, keep_running
from extender.server import metrics
from extender.server.admission import admission_app
from extender.server.listeners import Address, Tls, listening
from extender.server.routes import status_app, verbs_app
from extender.state import Cluster
from extender.tools.manifests import DEMO_CLUSTER, load_manifests, read_manifests
from extender.tools.shadow.port import summary_app
from extender.tools.shadow.store import Store

log = logging.getLogger(__name__)

_OWN_NAMESPACE = SERVICE_ACCOUNT / "namespace"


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
    is_shadow: bool = False
    context: str | None = None  # of the kubeconfig
    summary_at: tuple[str, str] | None = None  # the namespace and name of shadow mode's ConfigMap


class Service:
    def __init__(self, options: Options, replica: Replica) -> None:
        self._options = options
        self._replica = replica
        replica.preparing = "the kernels are compiling"
        replica.export_gauges()
        metrics.READY.set_function(lambda: not self._replica.not_ready_reason())

    def _main_app(self) -> web.Application:
        if isinstance(self._replica, ShadowReplica):
            return summary_app(self._replica.observer.summary)
        verbs = self._replica.verbs
        return verbs_app((verbs.filter, verbs.prioritize, verbs.preempt, verbs.bind), self._replica.admit)

    async def run(self) -> None:
        options, cluster = self._options, self._replica.cluster
        status = status_app(self._replica.not_ready_reason, cluster)
        async with listening(status, options.status_listen) as status_url, AsyncExitStack() as ports:
            url = await ports.enter_async_context(listening(self._main_app(), options.listen, options.tls))
            if options.webhook:
                webhook = listening(admission_app(cluster, self._replica.stale_reason), *options.webhook)
                log.info("webhook on %s/mutate", await ports.enter_async_context(webhook))
            log.info("status on %s; loading the kernels", status_url)
            await asyncio.to_thread(compile_kernels)
            gc.collect()
            gc.freeze()  # the libraries' objects, which every full collection would otherwise walk
            self._replica.preparing = None
            # The ports close first, so that bindings under way finish while we still watch and lead.
            async with asyncio.TaskGroup() as tasks, ports:
                for name, job in (self._replica.jobs() | {"readiness": partial(self._announce, url)}).items():
                    tasks.create_task(keep_running(name, job))
                await asyncio.Future()

    async def _announce(self, url: str) -> None:
        cluster = self._replica.cluster
        was: str | None = "starting"
        while True:
            if (reason := self._replica.not_ready_reason()) != was:
                nodes, pods = cluster.nodes.present.sum(), len(cluster.pods)
                log.info(f"not ready: {reason}" if reason else f"ready on {url}, with {nodes} nodes and {pods} pods")
                if not reason and self._options.files == [DEMO_CLUSTER]:
                    print(_request_to_try(cluster, url), flush=True)
                was = reason
            await asyncio.sleep(TICK)


def _request_to_try(cluster: Cluster, url: str) -> str:
    pod = {"metadata": {"name": "web-3", "labels": {"app": "web"}}}
    body = orjson.dumps({"Pod": pod, "NodeNames": cluster.nodes.existing()}).decode()
    return f"\nAsk where a web pod may go:\n\n  curl -s {url}/filter -d '{body}'\n"


def _at_home(config: Config) -> Config:
    """Stand-ins go to our own namespace unless one is named. Outside a cluster that is `default`, as for kubectl."""
    if not config.autoscaling.enabled or config.autoscaling.namespace:
        return config
    home = _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else "default"
    return config.changed(AutoscalingConfig, namespace=home)


def _harmless(config: Config) -> Config:
    """Autoscaling stays as it is, since waits depend on it. A ShadowReplica has none of its controllers."""
    return config.changed(MovesConfig, dry_run=True)


async def serve(options: Options) -> None:
    """Runs until SIGTERM or SIGINT."""
    main = asyncio.current_task()
    assert main
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, main.cancel)
    try:
        async with AsyncExitStack() as stack:
            cluster = new_cluster(_at_home(_harmless(options.config) if options.is_shadow else options.config))
            for name in {
                name for one in cluster.profiles.values() for name in one.unknown if cluster.config.shortlist == 1
            }:
                log.warning("the score plugin %s has no say while shortlist is 1", name)
            if options.files:
                load_manifests(cluster, read_manifests(options.files), time.time())
                replica = Replica(cluster)
            else:
                client = await stack.enter_async_context(connect(options.kubeconfig, options.context))
                if options.is_shadow:
                    replica = ShadowReplica(cluster, client)
                    if options.summary_at:
                        store = Store(client, *options.summary_at, replica.observer.ledger, cluster.problems)
                        await stack.enter_async_context(store.keeping())
                else:
                    replica = LiveReplica(cluster, client, options.lease, has_webhook=bool(options.webhook))
            await Service(options, replica).run()
    except asyncio.CancelledError:
        log.info("stopped")

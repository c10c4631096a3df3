"""Runs the rebalancer's rounds: fetches what it asks about, and hands its moves to the mover."""

import asyncio
import logging
import time
from collections.abc import Container
from functools import partial

import msgspec

from extender.features.feature import Runtime
from extender.features.load.config import LoadConfig
from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.consolidation import EMPTYING, REOPENED, STAYS, WOULD_EMPTY
from extender.features.rebalance.hot_nodes import MOVED
from extender.features.rebalance.metrics import NODE_EVENTS
from extender.features.rebalance.rebalancer import CandidateBatch, Rebalancer, Round
from extender.kube.client import ApiError, Client, Write
from extender.kube.nodes import taint_patch
from extender.moves.candidate import Candidate
from extender.moves.pod_details import PodDetails
from extender.runtime.pacing import in_slices, paced
from extender.runtime.tasks import Job, keep_all_running
from extender.state import Cluster
from extender.state.nodes.nodes import EMPTYING_TAINT

log = logging.getLogger(__name__)

_DRAIN_INTERVAL, _TAINT_INTERVAL = 2, 1


async def set_emptying_taint(cluster: Cluster, client: Client, name: str, wanted: Container[str]) -> Write | None:
    ours = msgspec.structs.replace(EMPTYING_TAINT, value=cluster.config.installation)
    return await taint_patch(client, ours, name, wanted.__contains__)


async def describe(cluster: Cluster, details: PodDetails, batch: CandidateBatch) -> list[Candidate]:
    """Raises ApiError."""
    candidates = []
    for pod in batch.pods:
        load = await details.usage(pod) if batch.chooser.needs_usage else cluster.estimates.of(pod, time.time())
        if load and (candidate := await details.candidate(pod, load)):
            is_wanted = cluster.config[RebalanceConfig].replace_first
            candidates.append(await details.with_deployment(candidate) if is_wanted else candidate)
    return candidates


class Rebalancing:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster = cluster
        self._config = cluster.config[RebalanceConfig]
        self._runtime = runtime

    async def run(self) -> None:
        config, rebalancer = self._config, Rebalancer(self._cluster)
        jobs: dict[str, tuple[bool, Job]] = {
            "heat": (config.enabled, partial(self._watch_heat, rebalancer)),
            "rebalance": (config.enabled or config.consolidate.enabled, partial(self._rebalance, rebalancer)),
            "emptying": (config.consolidate.enabled and not config.dry_run, partial(self._keep_taints, rebalancer)),
            "drains": (
                config.assist_drains.enabled,
                partial(paced, partial(self._assist, rebalancer), _DRAIN_INTERVAL),
            ),
        }
        await keep_all_running({name: job for name, (is_on, job) in jobs.items() if is_on})

    async def _watch_heat(self, rebalancer: Rebalancer) -> None:
        while True:
            rebalancer.heat.observe(time.time())
            await asyncio.sleep(self._cluster.config[LoadConfig].poll_interval / 2)

    async def _rebalance(self, rebalancer: Rebalancer) -> None:
        await self._runtime.mover.recall(MOVED)
        while True:
            await asyncio.sleep(self._config.interval)
            await self._carry_out(rebalancer.start_round(self._runtime.schedulers, time.time()))

    async def _assist(self, rebalancer: Rebalancer) -> None:
        nodes = self._cluster.nodes
        if (nodes.departing() & nodes.present).any():
            await self._carry_out(rebalancer.start_round_for_drains(self._runtime.schedulers, time.time()))

    async def _keep_taints(self, rebalancer: Rebalancer) -> None:
        cluster, runtime, closed = self._cluster, self._runtime, rebalancer.consolidation.closed
        while True:
            for name in closed ^ cluster.nodes.named(cluster.nodes.emptying):
                runtime.writes.add("emptying", name, partial(set_emptying_taint, cluster, runtime.client, name, closed))
            await asyncio.sleep(_TAINT_INTERVAL)

    async def _carry_out(self, current: Round) -> None:
        details = PodDetails(self._runtime.client, self._cluster)
        failed: set[str] = set()  # one strategy goes on without the others, as returns need no pod metrics
        async for batch in in_slices(current.batches()):
            if batch.chooser.name in failed:
                continue
            try:
                candidates = await describe(self._cluster, details, batch)
            except ApiError as error:
                log.warning("no more %s moves in this round: %s", batch.chooser.name, error)
                failed.add(batch.chooser.name)
                continue
            async for proposal in in_slices(current.steps(batch, candidates, time.time())):
                if proposal:
                    await self._runtime.mover.carry_out(proposal)
        async for node, reason, message in in_slices(current.node_events):
            NODE_EVENTS.labels(reason).inc()
            kind = "Normal" if reason in (EMPTYING, WOULD_EMPTY, REOPENED, STAYS) else "Warning"
            self._runtime.events.record_on_node(node, kind, reason, message, news=message)

"""Filter, prioritize, preempt and bind: from a request's body to the reply's."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np
import orjson

from extender import metrics
from extender.kube import objects
from extender.kube.client import Client
from extender.placement.decision import Decision
from extender.placement.placer import Placer
from extender.placement.verdict import Verdict, count_verdicts
from extender.server import wire
from extender.server.binder import Binder
from extender.server.names import NameTable

log = logging.getLogger(__name__)

_REFUSALS = [(verdict, metrics.REFUSALS.labels(verdict.rule)) for verdict in Verdict if verdict.rule]
_PASSED, _REFUSED = metrics.DECISIONS.labels("passed"), metrics.DECISIONS.labels("refused")


class Verbs:
    def __init__(self, placer: Placer, client: Client | None, on_decision: Callable[[Decision], None]) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._binder = Binder(placer, client)
        self._on_decision = on_decision
        self._table = NameTable(self._cluster.nodes)
        self._claims_changed = asyncio.Event()
        self._cluster.claims.on_change = self._claims_changed.set

    def _meet_node(self, name: str, raw: msgspec.Raw) -> None:
        if self._cluster.lacks_node(name):
            with wire.reading(f"Node {name}"):
                self._cluster.host_node(wire.parse(raw, objects.Node, f"Node {name}"), time.time())

    def _read(self, body: bytes) -> wire.Offer:
        return wire.read_offer(body, self._table, self._meet_node, time.time())

    async def filter(self, body: bytes) -> bytes:
        offer = self._read(body)
        order = self._table.in_row_order(offer.names)
        rows = offer.names.rows.take(order)
        started = now = time.time()
        while (decision := self._placer.consider(offer.pod, rows, now)).choice.contended:
            # Claims that have already had their time are not waited for again.
            deadline = min(started, self._cluster.claims.newest_unsettled()) + self._cluster.config.claims.wait
            if now >= deadline:
                break
            self._claims_changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - now):
                    await self._claims_changed.wait()
            now = time.time()
        self._placer.commit(decision)
        asyncio.get_running_loop().call_soon(self._report, decision)  # once the answer is on its way
        return wire.filter_result(offer, order, decision.picks, decision.choice.verdicts)

    def _report(self, decision: Decision) -> None:
        counts = count_verdicts(decision.choice.verdicts).tolist()
        for verdict, counter in _REFUSALS:
            if counts[verdict]:
                counter.inc(counts[verdict])
        (_REFUSED if decision.is_refused else _PASSED).inc()
        if log.isEnabledFor(logging.DEBUG):
            refusals = "".join(f"; {counts[one]} {one.reason}" for one, _ in _REFUSALS if counts[one])
            log.debug("%s: %d of %d nodes%s", decision.case.pod.key, len(decision.picks), sum(counts), refusals)
        self._on_decision(decision)

    async def prioritize(self, body: bytes) -> bytes:
        offer = self._read(body)
        return wire.priorities(offer, self._placer.score(offer.pod, offer.names.rows, time.time()))

    async def preempt(self, body: bytes) -> bytes:
        now, cluster = time.time(), self._cluster
        pod, by_node = wire.read_preemption(body, now)
        names = list(by_node)
        rows = np.array([cluster.nodes.row_of.get(name, 0) for name in names], np.int64)
        victims = [[cluster.pods[uid] for uid in set(by_node[name].uids) if uid in cluster.pods] for name in names]
        kept = self._placer.preempt(pod, rows, victims, now)
        return wire.preemption_result({names[index]: by_node[names[index]] for index in kept})

    async def bind(self, body: bytes) -> bytes:
        binding = wire.read_binding(body)
        fault = await self._binder.bind(binding)
        metrics.BINDS.labels("failed" if fault else "bound").inc()
        if fault:
            log.warning("cannot bind %s/%s: %s", binding.pod_namespace, binding.pod_name, fault)
        return orjson.dumps({"Error": fault})

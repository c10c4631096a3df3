"""Filter, prioritize, preempt and bind: from a request's body to the reply's."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec
import numpy as np
import orjson

from extender.base.jit import Ints
from extender.kube import objects
from extender.runtime.events import Events
from extender.scheduling.advice import warnings_about
from extender.scheduling.evaluation import Evaluation
from extender.scheduling.placer import Placer
from extender.scheduling.verdict import CODES, VERDICTS
from extender.server import metrics, wire
from extender.server.binder import Binder, NotBound
from extender.server.names import NameTable
from extender.server.patience import Patience

log = logging.getLogger(__name__)

_TIMER_STEP = 0.001  # a timer may fire this much early
_PASSED, _REFUSED = metrics.DECISIONS.labels("passed"), metrics.DECISIONS.labels("refused")
_BOUND, _NOT_BOUND = metrics.BINDS.labels("bound"), metrics.BINDS.labels("failed")


class Verbs:
    def __init__(self, placer: Placer, binder: Binder, events: Events) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._binder = binder
        self._patience = Patience(placer.cluster.config.claims.wait)
        self._events = events
        self._table = NameTable(self._cluster.rows)
        self._claims_changed = asyncio.Event()
        self._cluster.claims.settled.subscribe(self._claims_changed.set)
        for verdict in VERDICTS.values():
            metrics.REFUSALS.labels(verdict.rule)

    def _meet_node(self, name: str, raw: msgspec.Raw) -> None:
        if self._cluster.lacks_node(name):
            with wire.reading(f"Node {name}"):
                self._cluster.host_node(wire.parse(raw, objects.Node, f"Node {name}"), time.time())

    def _read(self, body: bytes) -> wire.Offer:
        return wire.read_offer(body, self._table, self._meet_node, time.time(), self._cluster.pending)

    def _consider(self, body: bytes, now: float) -> tuple[wire.Offer, Ints, Evaluation]:
        offer = self._read(body)
        order = self._table.in_row_order(offer.names)
        return offer, order, self._placer.consider(offer.pod, offer.names.rows.take(order), now)

    async def filter(self, body: bytes) -> bytes:
        started = time.time()
        offer, order, evaluation = self._consider(body, started)
        if evaluation.choice.contests:
            deadline = started + self._patience.allowance(started)
            while evaluation.choice.contests and await self._wait_for_claims(evaluation, deadline):
                offer, order, evaluation = self._consider(body, time.time())  # a node's row may have gone to another
            self._patience.spend(evaluation.view.now - started)
            metrics.CLAIM_WAIT.inc(max(evaluation.view.now - started, 0))
        picks = self._placer.commit(evaluation)
        self._report(evaluation)
        return wire.filter_result(offer, order, picks, evaluation.choice.verdicts)

    async def _wait_for_claims(self, evaluation: Evaluation, deadline: float) -> bool:
        """Returns whether there was any to wait for. A claim that has had its time is not waited for again."""
        now, longest = evaluation.view.now, self._cluster.config.claims.wait
        if now >= deadline or (claim := evaluation.claim_in_the_way(now - longest)) is None:
            return False
        self._claims_changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(min(deadline, claim.made_at + longest) - now + _TIMER_STEP):
                await self._claims_changed.wait()
        return True

    def _report(self, evaluation: Evaluation) -> None:
        passing, offered = len(evaluation.ranking.rows), len(evaluation.view.rows)
        refusals = []
        if passing < offered:
            counts = np.bincount(evaluation.choice.verdicts, minlength=CODES).tolist()
            refusals = [(verdict, counts[code]) for code, verdict in VERDICTS.items() if counts[code]]
        for verdict, count in refusals:
            metrics.REFUSALS.labels(verdict.rule).inc(count)
        (_PASSED if passing else _REFUSED).inc()
        if log.isEnabledFor(logging.DEBUG):
            reasons = "".join(f"; {count} {verdict.reason}" for verdict, count in refusals)
            log.debug("%s: %d of %d nodes%s", evaluation.view.pod.key, passing, offered, reasons)
        for reason, message in warnings_about(evaluation):
            self._events.record(evaluation.view.pod, "Warning", reason, message)

    async def prioritize(self, body: bytes) -> bytes:
        offer = self._read(body)
        return wire.priorities(offer, self._placer.score(offer.pod, offer.names.rows, time.time()))

    async def preempt(self, body: bytes) -> bytes:
        pod, offer = wire.read_preemption(body, now := time.time())
        uids = {name: victims.uids for name, victims in offer.items()}
        violations = {name: victims.num_pdb_violations for name, victims in offer.items()}
        kept = self._placer.preemption.candidates(pod, uids, now, violations)
        return wire.preemption_result(kept, offer)

    async def bind(self, body: bytes) -> bytes:
        binding = wire.read_binding(body)
        try:
            await self._binder.bind(binding)
        except NotBound as fault:
            _NOT_BOUND.inc()
            log.warning("cannot bind %s/%s: %s", binding.pod_namespace, binding.pod_name, fault)
            return orjson.dumps({"Error": str(fault)})
        _BOUND.inc()
        return b'{"Error":""}'

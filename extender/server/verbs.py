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
from extender.scheduling import CODES, STATUSES, Evaluation, Placer, warnings_about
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
        self._reservations_changed = asyncio.Event()
        self._cluster.reservations.settled.subscribe(self._reservations_changed.set)
        for status in STATUSES.values():
            metrics.REFUSALS.labels(status.rule)

    def _meet_node(self, name: str, raw: msgspec.Raw) -> None:
        if self._cluster.lacks_node(name):
            with wire.reading(f"Node {name}"):
                self._cluster.host_node(wire.parse(raw, objects.Node, f"Node {name}"), time.time())

    def _read(self, body: bytes) -> wire.ExtenderArgs:
        return wire.read_args(body, self._table, self._meet_node, time.time(), self._cluster.pending)

    def _consider(self, body: bytes, now: float) -> tuple[wire.ExtenderArgs, Ints, Evaluation]:
        args = self._read(body)
        order = self._table.in_row_order(args.names)
        return args, order, self._placer.consider(args.pod, args.names.rows.take(order), now)

    async def filter(self, body: bytes) -> bytes:
        started = time.time()
        args, order, evaluation = self._consider(body, started)
        if evaluation.choice.contests:
            deadline = started + self._patience.allowance(started)
            while evaluation.choice.contests and await self._wait_for_reservations(evaluation, deadline):
                args, order, evaluation = self._consider(body, time.time())  # a node's row may have gone to another
            self._patience.spend(evaluation.context.now - started)
            metrics.RESERVATION_WAIT.inc(max(evaluation.context.now - started, 0))
        picks = self._placer.commit(evaluation)
        self._report(evaluation)
        return wire.filter_result(args, order, picks, evaluation.choice.statuses)

    async def _wait_for_reservations(self, evaluation: Evaluation, deadline: float) -> bool:
        """Returns whether there was any to wait for. A reservation that has had its time is not waited for again."""
        now, longest = evaluation.context.now, self._cluster.config.claims.wait
        if now >= deadline or (reservation := evaluation.reservation_in_the_way(now - longest)) is None:
            return False
        self._reservations_changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(min(deadline, reservation.made_at + longest) - now + _TIMER_STEP):
                await self._reservations_changed.wait()
        return True

    def _report(self, evaluation: Evaluation) -> None:
        passing, offered = len(evaluation.ranking.rows), len(evaluation.context.rows)
        rejections = []
        if passing < offered:
            counts = np.bincount(evaluation.choice.statuses, minlength=CODES).tolist()
            rejections = [(status, counts[code]) for code, status in STATUSES.items() if counts[code]]
        for status, count in rejections:
            metrics.REFUSALS.labels(status.rule).inc(count)
        (_PASSED if passing else _REFUSED).inc()
        if log.isEnabledFor(logging.DEBUG):
            reasons = "".join(f"; {count} {status.reason}" for status, count in rejections)
            log.debug("%s: %d of %d nodes%s", evaluation.context.pod.key, passing, offered, reasons)
        for reason, message in warnings_about(evaluation):
            self._events.record(evaluation.context.pod, "Warning", reason, message)

    async def prioritize(self, body: bytes) -> bytes:
        args = self._read(body)
        return wire.priorities(args, self._placer.score(args.pod, args.names.rows, time.time()))

    async def preempt(self, body: bytes) -> bytes:
        pod, args = wire.read_preemption(body, now := time.time())
        uids = {name: victims.uids for name, victims in args.items()}
        violations = {name: victims.num_pdb_violations for name, victims in args.items()}
        kept = self._placer.preemption.candidates(pod, uids, now, violations)
        return wire.preemption_result(kept, args)

    async def bind(self, body: bytes) -> bytes:
        binding = wire.read_binding(body)
        try:
            await self._binder.bind(binding)
        except NotBound as error:
            _NOT_BOUND.inc()
            log.warning("cannot bind %s/%s: %s", binding.pod_namespace, binding.pod_name, error)
            return orjson.dumps({"Error": str(error)})
        _BOUND.inc()
        return b'{"Error":""}'

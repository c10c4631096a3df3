"""Does what the state machine says: evicts, makes sure of the outcome, and leaves a record for the next leader."""

import asyncio
import itertools
import logging
from contextlib import suppress

import msgspec

from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.pods import pod_eviction, read_pod
from extender.kube.resources import EVENTS
from extender.moves import metrics
from extender.moves.candidate import Candidate
from extender.moves.gate import Proposal
from extender.moves.machine import Action, Phase, Seen
from extender.moves.recent import Move, Moves
from extender.runtime.events import Events
from extender.runtime.pacing import backoff, in_slices
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

MOVE_ANNOTATION = "scheduler-extender/move"  # on the event
WOULD_MOVE = "WouldRebalance"
_RECORDED = "workload", "uid", "source", "destination", "load", "at", "changed_at", "bystanders"


class Mover:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events) -> None:
        self._moves = cluster[Moves]
        self._client = client
        self._writes = writes
        self._events = events

    async def carry_out(self, proposal: Proposal) -> ApiError | None:
        """Returns why the pod stays, if it does."""
        pod, move, action, failure = proposal.candidate.pod, proposal.move, proposal.action, None
        if action is Action.EVICT:
            seen, failure = await self._evict(proposal.candidate)
            action = self._moves.observe(move, seen)
        if action is Action.READ_POD:
            action = self._moves.observe(move, await self._read(pod, failure))
        if action is Action.RECORD:
            record = msgspec.json.encode({key: getattr(move, key) for key in _RECORDED}).decode()
            self._events.record(pod, "Normal", move.reason, proposal.message, {MOVE_ANNOTATION: record})
            result, failure = "evicted", None
        elif action is Action.TELL_DRY_RUN:
            self._events.record(pod, "Normal", WOULD_MOVE, proposal.message)
            result = "dry-run"
        else:
            result = "blocked" if failure and failure.status == 429 else "failed"
        metrics.EVICTIONS.labels(proposal.strategy.name, result).inc()
        level = logging.WARNING if result == "failed" else logging.INFO
        log.log(level, "%s: %s", pod.key, f"Not evicted: {failure}" if failure else proposal.message)
        return failure

    async def _evict(self, candidate: Candidate) -> tuple[Seen, ApiError | None]:
        """A pod that has not started is evicted only as it was read: it may have a node or an IP by now."""
        version = "" if candidate.pod.started else candidate.source.metadata.resource_version
        try:
            await self._writes.send("eviction", pod_eviction(candidate.pod, version))
        except ApiError as error:
            if error.status in (404, 409):  # it has changed or gone, which says nothing of its workload
                return Seen.POD_STAYS, error
            return Seen.REFUSED if error.is_definite else Seen.NO_ANSWER, error
        return Seen.POD_LEAVING, None

    async def _read(self, pod: Pod, failure: ApiError | None) -> Seen:
        try:
            found = await read_pod(self._client, pod)
        except ApiError:
            return Seen.NO_ANSWER
        if found is None or found.metadata.deletion_timestamp:
            return Seen.POD_LEAVING
        return Seen.REFUSED if failure and failure.status == 500 else Seen.POD_STAYS  # 500: two budgets cover it

    async def recall(self, reason: str) -> None:
        """The moves whose events have this reason, the oldest first. It returns once they could be read."""
        for failures in itertools.count(1):
            try:
                events = await self._client.items(EVENTS.at(), fieldSelector=f"reason={reason}")
                break
            except ApiError as error:
                log.warning("no pod is moved until earlier moves can be read: %s", error)
                await asyncio.sleep(backoff(failures, longest=60))
        moves = []
        async for raw in in_slices(events):
            with suppress(KeyError, ValueError):  # another program's event
                event = msgspec.json.decode(raw, type=objects.Object)
                move = msgspec.json.decode(event.metadata.annotations[MOVE_ANNOTATION], type=Move)
                moves += [move] * (move.workload.namespace == event.namespace and move.phase is Phase.PLANNED)
        async for move in in_slices(sorted(moves, key=lambda move: move.at)):
            if not any(one.uid == move.uid for one in self._moves.recent.get(move.workload, ())):
                self._moves.observe(move, Seen.RECALLED)

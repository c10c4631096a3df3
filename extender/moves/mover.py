"""Does what the state machine says: releases or evicts, makes sure of the outcome, and leaves a record of it."""

import asyncio
import itertools
import logging
from contextlib import suppress

import msgspec

from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.pods import pod_eviction, pod_patch, read_pod
from extender.kube.resources import EVENTS
from extender.moves import metrics
from extender.moves.candidate import Candidate
from extender.moves.machine import Action, Phase, Seen
from extender.moves.move import Move
from extender.moves.proposal import Proposal
from extender.moves.recent import Moves
from extender.moves.release import releasing
from extender.runtime.events import Events
from extender.runtime.pacing import backoff, in_slices
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

MOVE_ANNOTATION = "scheduler-extender/move"  # on the event
WOULD_MOVE = "WouldRebalance"
_RECORDED = "workload", "uid", "source", "destination", "load", "at", "changed_at", "bystanders"


def record_of(move: Move) -> dict[str, str]:
    """The annotations of its event."""
    return {MOVE_ANNOTATION: msgspec.json.encode({key: getattr(move, key) for key in _RECORDED}).decode()}


class Mover:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events) -> None:
        self._cluster = cluster
        self._moves = cluster[Moves]
        self._client = client
        self._writes = writes
        self._events = events

    async def carry_out(self, proposal: Proposal) -> ApiError | None:
        """Returns why the pod stays, if it does."""
        pod, move, action, failure = proposal.candidate.pod, proposal.move, proposal.action, None
        if action is Action.RELEASE:
            return await self._release(proposal)
        if action is Action.EVICT:
            seen, failure = await self._evict(proposal.candidate)
            action = self._moves.observe(move, seen)
        if action is Action.READ_POD:
            action = self._moves.observe(move, await self._read(pod, failure))
        if action is Action.RECORD:
            self._events.record(pod, "Normal", move.reason, proposal.message, record_of(move))
            result, failure = "evicted", None
        elif action is Action.TELL_DRY_RUN:
            self._events.record(pod, "Normal", WOULD_MOVE, proposal.message, news=proposal.strategy.name)
            result = "dry-run"
        else:
            result = "blocked" if failure and failure.status == 429 else "failed"
        metrics.EVICTIONS.labels(proposal.strategy.name, result).inc()
        level = logging.WARNING if result == "failed" else logging.INFO
        log.log(level, "%s: %s", pod.key, f"Not evicted: {failure}" if failure else proposal.message)
        return failure

    async def _release(self, proposal: Proposal) -> ApiError | None:
        """The watch shows whether it landed, and OpenMoves goes on from there."""
        candidate, move = proposal.candidate, proposal.move
        assert move.release
        change = releasing(move.release, move.workload.name, candidate.owners)
        try:
            await self._writes.send(
                "release", pod_patch(candidate.pod, candidate.source.metadata.resource_version, **change)
            )
        except ApiError as error:
            if error.is_definite:
                self._moves.observe(move, Seen.POD_STAYS if error.status in (404, 409) else Seen.REFUSED)
            log.log(logging.INFO if error.status in (404, 409) else logging.WARNING, "%s: %s", candidate.pod.key, error)
            return error
        return None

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
        """It returns once the earlier moves could be read."""
        for failures in itertools.count(1):
            try:
                return await recall_moves(self._cluster, self._client, reason)
            except ApiError as error:
                log.warning("no pod is moved until earlier moves can be read: %s", error)
                await asyncio.sleep(backoff(failures, longest=60))


async def recall_moves(cluster: Cluster, client: Client, reason: str) -> None:
    """Those whose events have this reason, the oldest first. Raises ApiError."""
    found, moves = [], cluster[Moves]
    async for raw in in_slices(await client.items(EVENTS.at(), fieldSelector=f"reason={reason}")):
        with suppress(KeyError, ValueError):  # another program's event
            event = msgspec.json.decode(raw, type=objects.Object)
            move = msgspec.json.decode(event.metadata.annotations[MOVE_ANNOTATION], type=Move)
            found += [move] * (move.workload.namespace == event.namespace and move.phase is Phase.PLANNED)
    async for move in in_slices(sorted(found, key=lambda move: move.at)):
        if not (move.release or any(one.uid == move.uid for one in moves.recent.get(move.workload, ()))):
            moves.observe(move, Seen.RECALLED)

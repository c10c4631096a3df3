"""Finishes or undoes each move whose pod has been released, whichever leader began it."""

import logging
import time

import msgspec

from extender.kube import objects
from extender.kube.client import ApiError, Client, Write, decode
from extender.kube.pods import pod_eviction, pod_patch, read_pod
from extender.kube.resources import PODS
from extender.moves import metrics, surge
from extender.moves.machine import RELEASED, Action
from extender.moves.move import Move
from extender.moves.mover import record_of
from extender.moves.opt_outs import has_opted_out
from extender.moves.pod_details import deployment_of, owners_in
from extender.moves.recent import Moves
from extender.moves.release import release_of, restoring
from extender.runtime.events import Events
from extender.runtime.pacing import in_slices, paced
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

_INTERVAL = 1


async def restoration(client: Client, pod: Pod) -> Write | None:
    """From the pod as it is now, as owners are written whole. Raises ApiError."""
    raw = await client.get(PODS.at(pod.namespace, pod.name), msgspec.Raw)
    found = decode(raw, objects.Pod)
    if (release := release_of(found)) is None or found.metadata.deletion_timestamp:
        return None
    return pod_patch(found.metadata, found.metadata.resource_version, **restoring(release, owners_in(raw)))


class OpenMoves:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events) -> None:
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._events = events

    async def run(self) -> None:
        with self._cluster[Moves].watched.subscribed(self._tell):
            await paced(self._round, _INTERVAL)

    async def _round(self) -> None:
        async for move in in_slices(list(self._cluster[Moves].open.values())):
            try:
                await self._go_on(move)
            except ApiError as error:  # the next round tries again, and the deadline ends it
                log.log(
                    logging.DEBUG if error.is_definite else logging.WARNING, "%s: %s", "/".join(move.workload), error
                )

    async def _go_on(self, move: Move) -> None:
        if move.phase not in RELEASED:
            return
        deployment = await deployment_of(self._client, move.workload)
        action, pod = surge.review(self._cluster, move, deployment, time.time()), self._cluster.pods.get(move.uid)
        if pod and action is Action.EVICT:
            action = await self._evict(move, pod)
        if pod and action is Action.RESTORE and (write := await restoration(self._client, pod)):
            await self._writes.send("restore", write)

    async def _evict(self, move: Move, pod: Pod) -> Action | None:
        """Only as it was read, so that a late eviction cannot hit a pod that has been given back."""
        found = await read_pod(self._client, pod)
        if found is None or found.metadata.deletion_timestamp or release_of(found) != move.release:
            return None
        if has_opted_out(found, time.time()):
            return surge.undo(self._cluster, move, "it has opted out")
        if surge.is_dispensable(self._cluster, move):
            await self._writes.send("eviction", pod_eviction(pod, found.metadata.resource_version))
            metrics.EVICTIONS.labels(move.release and move.release.strategy, "evicted").inc()
        return None

    def _tell(self, move: Move, pod: Pod, action: Action) -> None:
        assert move.release
        to, why, notes = f" for a move to {move.destination}" * bool(move.destination), move.release.why, None
        if action is Action.TELL_RELEASED:
            result, kind, reason, message = (
                "started",
                "Normal",
                "ReplacingFirst",
                f"Starting its replacement{to}: {why}",
            )
        elif action is Action.RECORD:
            result, kind, reason, message, notes = (
                "done",
                "Normal",
                move.reason,
                f"Replaced{to}: {why}",
                record_of(move),
            )
        else:
            result, kind, reason = "undone", "Warning", "MoveUndone"
            message = f"It stays on {pod.node}, as {move.undone_because or 'it was given back to its ReplicaSet'}"
        metrics.REPLACEMENTS.labels(move.release.strategy, result).inc()
        log.info("%s: %s", pod.key, message)
        self._events.record(pod, kind, reason, message, notes, news=move.at)

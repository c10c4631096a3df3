"""What the controllers that evict have in common: a clear answer, and a record that outlasts the leader."""

from contextlib import suppress

import msgspec

from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.pods import pod_eviction, read_pod
from extender.kube.resources import EVENTS
from extender.moves.recent import Move
from extender.runtime.pacing import in_slices
from extender.runtime.writes import WriteQueue
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod

MOVE_ANNOTATION = "scheduler-extender/move"  # on the event, from which the next leader learns of the move


async def evict(client: Client, writes: WriteQueue, pod: Pod, version: str = "") -> None:
    """Raises ApiError unless the pod is known to be leaving."""
    try:
        await writes.send("eviction", pod_eviction(pod, version))
    except ApiError as error:
        if error.is_definite or ((found := await read_pod(client, pod)) and not found.metadata.deletion_timestamp):
            raise


def record_of(move: Move) -> dict[str, str]:
    return {MOVE_ANNOTATION: msgspec.json.encode(move).decode()}


async def recall_moves(client: Client, cluster: Cluster, reason: str) -> None:
    """Those whose events have this reason, the oldest first. Raises ApiError."""
    moves = []
    async for raw in in_slices(await client.items(EVENTS.at(), fieldSelector=f"reason={reason}")):
        with suppress(KeyError, ValueError):  # another program's event
            event = msgspec.json.decode(raw, type=objects.Object)
            move = msgspec.json.decode(event.metadata.annotations[MOVE_ANNOTATION], type=Move)
            moves += [move] * (move.workload.namespace == event.namespace)
    async for move in in_slices(sorted(moves, key=lambda move: move.at)):
        if not any(one.uid == move.uid for one in cluster.moves.recent.get(move.workload, ())):
            cluster.moves.add(move)
            for pod in cluster.replicas.get(move.workload, ()):
                if pod.node and move.may_have_made(pod):
                    cluster.moves.land(pod, pod.placed_at)

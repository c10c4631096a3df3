"""Whether a released pod can go now, or must be given back to its ReplicaSet."""

from extender.kube.deployments import Deployment
from extender.moves.gate import budget_objection
from extender.moves.machine import Action, Phase, Seen
from extender.moves.move import Move
from extender.moves.recent import Moves
from extender.state import Cluster

_ENDPOINT_SECONDS = 2  # for EndpointSlices and kube-proxy to take in a pod that has become ready
_REFUSED_SECONDS = 5  # before an autoscaler would buy a node for the replacement


def _overtaken(cluster: Cluster, move: Move, deployment: Deployment | None) -> str | None:
    """By a change that is no fault of the move's. The Deployment's controllers overlook a released pod."""
    release, pod = move.release, cluster.pods[move.uid]
    assert release
    if deployment is None or deployment.metadata.uid != release.deployment or deployment.metadata.deletion_timestamp:
        return "its Deployment was deleted"
    if deployment.revision != release.revision:
        return "a rollout has begun"
    if deployment.spec.replicas < release.replicas:
        return "its Deployment was scaled in"
    if release.is_for_a_drain and not cluster.nodes.departing()[pod.row]:
        return f"{pod.node} is no longer cordoned"
    return budget_objection(cluster, pod)


def _failed(cluster: Cluster, move: Move, now: float) -> str | None:
    release, new = move.release, cluster.pods.get(move.replacement)
    assert release
    if now >= release.deadline:
        state = "was not available" if new else "had no node"
        return f"its replacement {state} after {now - release.at:.0f}s"
    if new and new.node == move.source:
        return "its replacement came to the same node"
    if release.is_for_a_drain:
        return None
    if (
        new
        and release.unit is not None
        and (unit := cluster.policies.unit_of.get(new))
        and unit.position > release.unit
    ):
        return f"its replacement came to unit {unit.position + 1}"
    waiting = (pod for pod in cluster.replicas[move.workload] if pod.unscheduled_reason and move.may_have_made(pod))
    is_refused = not new and any(now > pod.created + _REFUSED_SECONDS for pod in waiting)
    return "no node has room for its replacement any more" if is_refused else None


def is_dispensable(cluster: Cluster, move: Move) -> bool:
    """Without the pods of the workload's earlier moves too, whose evictions the watch may not show yet."""
    assert move.release
    new = cluster.pods.get(move.replacement)
    if new is None or not new.ready or new.terminating or cluster.nodes.departing()[new.row]:
        return False
    moves = cluster[Moves]
    others = (one for one in moves.recent[move.workload] if one.uid in moves.open)
    going = {move.uid, *(one.uid for one in others if one.available_since is not None)}
    staying = (pod for pod in cluster.replicas[move.workload] if pod.uid not in going and not pod.terminating)
    return sum(pod.ready for pod in staying) >= move.release.ready


def undo(cluster: Cluster, move: Move, why: str) -> Action | None:
    move.undone_because, move.available_since = move.undone_because or why, None
    return cluster[Moves].observe(move, Seen.POINTLESS)


def review(cluster: Cluster, move: Move, deployment: Deployment | None, now: float) -> Action | None:
    """For an open move, with its Deployment as just read, or None if that is gone."""
    if move.phase not in (Phase.SURGING, Phase.RESTORING) or not move.release:
        return None
    if why := move.undone_because or _overtaken(cluster, move, deployment):
        return undo(cluster, move, why)
    if why := _failed(cluster, move, now):
        cluster[Moves].back_off_after_undoing(move, now)
        return undo(cluster, move, why)
    if not is_dispensable(cluster, move):
        move.available_since = None
        return None
    move.available_since = move.available_since or now
    is_available = now >= move.available_since + move.release.min_ready_seconds + _ENDPOINT_SECONDS
    return cluster[Moves].observe(move, Seen.AVAILABLE) if is_available else None

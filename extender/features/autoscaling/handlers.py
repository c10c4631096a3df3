"""The handlers that only the leader reads, and only for autoscaling."""

from extender.kube import objects
from extender.kube.resources import DAEMON_SETS, EVENTS, NODE_CLAIMS
from extender.runtime.handler import EventHandler


def events_handler(times: dict[str, float], namespace: str) -> EventHandler[objects.Event]:
    """Keeps the time of the latest event for each "<pod name>/<reason>"."""

    def key(event: objects.Event) -> str:
        return f"{event.involved_object.name}/{event.reason}"

    def put(event: objects.Event, now: float) -> None:
        times[key(event)] = max(objects.epoch(event.last_timestamp, now), times.get(key(event), 0))

    part = EVENTS.at(namespace).asking(fieldSelector="involvedObject.kind=Pod")
    return EventHandler(EVENTS, objects.Event, put, lambda key, _: times.pop(key, None), times.keys, key, part=part)


def daemon_sets_handler(known: dict[str, objects.DaemonSet]) -> EventHandler[objects.DaemonSet]:
    def put(daemon_set: objects.DaemonSet, _now: float) -> None:
        known[daemon_set.key] = daemon_set

    return EventHandler(DAEMON_SETS, objects.DaemonSet, put, lambda key, _: known.pop(key, None), known.keys)


def drift_handler(drifted: dict[str, str]) -> EventHandler[objects.NodeClaim]:
    """Keeps the names of the nodes that Karpenter wants to replace, by their NodeClaim."""

    def put(claim: objects.NodeClaim, _now: float) -> None:
        drifted.pop(claim.key, None)
        if objects.condition(claim.status.conditions, "Drifted").holds:
            drifted[claim.key] = claim.status.node_name

    return EventHandler(NODE_CLAIMS, objects.NodeClaim, put, lambda key, _: drifted.pop(key, None), drifted.keys)

"""The handlers by which every replica and tool knows whether an autoscaler runs."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from extender.features.autoscaling.autoscalers import Autoscalers, Running, Sign
from extender.kube import objects
from extender.kube.resources import CONFIG_MAPS, EVENTS, LEASES, NODE_POOLS, Address, Resource
from extender.runtime.handler import EventHandler, Optional, Put, T
from extender.state import Cluster

CLUSTER_AUTOSCALER, KARPENTER, GOATSCALER = "Cluster Autoscaler", "Karpenter", "ACK GOATScaler"
FINDING = Resource("DetectedAutoscalers", "scheduler-extender/v1alpha1", "detectedautoscalers")  # only in snapshots

_Read = Callable[[T], Sign | None]
_LOSS = "an autoscaler may go unnoticed"
_LAST_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"
_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? ([-+]\d{4})(?: |$)")  # a zone's name may follow
SIGN_CONFIG_MAPS = _STATUS, _ACK_SETTINGS = "cluster-autoscaler-status", "autoscaler-meta"
SIGN_LEASES = _CLUSTER_AUTOSCALER_LEASE, _KARPENTER_LEASE = "cluster-autoscaler", "karpenter-leader-election"
_EKS_AUTO_MODE = "eks.amazonaws.com"
_AUTHORS = {  # of events on pods, by reason
    "TriggeredScaleUp": CLUSTER_AUTOSCALER,
    "NotTriggerScaleUp": CLUSTER_AUTOSCALER,
    "Nominated": KARPENTER,
    "ProvisionNode": GOATSCALER,
    "ProvisionNodeFailed": GOATSCALER,
}
_NOMINATION = "Pod should schedule on"  # the reason alone could be any scheduler's
# A selector cannot list alternatives, so this leaves out the bulk: one watch costs the API server less than five.
_RARE_EVENTS = "involvedObject.kind=Pod,source!=kubelet,reason!=Scheduled,reason!=FailedScheduling"


class _ClassRef(objects.Frozen, frozen=True):
    group: str = ""


class _ClaimSpec(objects.Frozen, frozen=True):
    node_class_ref: _ClassRef = _ClassRef()


class _ClaimTemplate(objects.Frozen, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class _PoolSpec(objects.Frozen, frozen=True):
    template: _ClaimTemplate = _ClaimTemplate()


class _PoolStatus(objects.Struct):
    conditions: tuple[objects.Condition, ...] = ()


class _NodePool(objects.Object):
    spec: _PoolSpec = _PoolSpec()
    status: _PoolStatus = msgspec.field(default_factory=_PoolStatus)


def last_updated(text: str) -> float:
    """Cluster Autoscaler writes its local time as Go prints it. Raises ValueError."""
    if not (match := _GO_TIME.match(text)):
        raise ValueError(f"{_LAST_UPDATED}: expected a time such as 2026-03-02 09:00:00 +0000 UTC, got {text!r:.60}")
    return datetime.strptime(" ".join(match.groups()), "%Y-%m-%d %H:%M:%S %z").timestamp()


def _of_status(status: objects.Object) -> Sign | None:
    if (text := status.metadata.annotations.get(_LAST_UPDATED)) is None:
        return None
    at = last_updated(text)
    return Sign(CLUSTER_AUTOSCALER, f"the ConfigMap {status.key} was updated at {objects.timestamp(at)}", at)


def _of_lease(autoscaler: str, lease: objects.Lease) -> Sign | None:
    """With or without a holder: one that stops gives up its Lease, and the next is then about to take it."""
    at = objects.epoch(lease.spec.renew_time)
    return Sign(autoscaler, f"the Lease {lease.key} was renewed at {objects.timestamp(at)}", at) if at else None


def _of_node_pool(pool: _NodePool) -> Sign | None:
    """Only Karpenter makes one ready, and a managed Karpenter may show nothing else."""
    ready = objects.condition(pool.status.conditions, "Ready")
    if not ready.holds:
        return None
    at = max(objects.epoch(one.last_transition_time) for one in pool.status.conditions)
    lease = "" if pool.spec.template.spec.node_class_ref.group == _EKS_AUTO_MODE else _KARPENTER_LEASE
    return Sign(KARPENTER, f"the NodePool {pool.metadata.name} is ready", at, lapses=False, yields_to=lease)


def _of_ack_settings(settings: objects.ConfigMap) -> Sign | None:
    if settings.namespace != "kube-system" or settings.data.get("scaler-type") != "goatscaler":
        return None
    return Sign(GOATSCALER, f"the ConfigMap {settings.key} selects it", 0, lapses=False)


def _signs(cluster: Cluster, resource: Resource, kind: type[T], read: _Read[T], name: str = "") -> EventHandler[T]:
    """Of the objects with that name, in any namespace, or else of all."""
    autoscalers, source = cluster[Autoscalers], name or resource.plural

    def put(item: T, now: float) -> None:
        if name in ("", item.metadata.name):  # files hold others too
            if sign := read(item):
                autoscalers.see(source, item.key, sign, now)
            else:
                autoscalers.lose(source, item.key, now)

    part = resource.at().asking(fieldSelector=f"metadata.name={name}") if name else resource.at()
    return _handler(cluster, source, part, kind, put)


def _handler(cluster: Cluster, source: str, part: Address, kind: type[T], put: Put[T]) -> EventHandler[T]:
    autoscalers, resource = cluster[Autoscalers], part.resource
    autoscalers.expect(source)
    lose, held = partial(autoscalers.lose, source), partial(autoscalers.held, source)
    optional = Optional(_LOSS, partial(autoscalers.set_readable, source), is_probe=True)
    return EventHandler(resource, kind, put, lose, held, part=part, optional=optional, is_saved=False, label=source)


def _events(cluster: Cluster) -> EventHandler[objects.Event]:
    """For an autoscaler whose other signs are renamed or switched off. The latest event stands for all."""
    source = "scale-up-events"

    def put(event: objects.Event, now: float) -> None:
        author = _AUTHORS.get(event.reason)
        if author and (author != KARPENTER or event.message.startswith(_NOMINATION)):
            author = GOATSCALER if event.source.component.lower() == "goatscaler" else author
            at = objects.epoch(event.last_timestamp or event.event_time)
            evidence = f"a pod in {event.namespace} got a {event.reason} event at {objects.timestamp(at)}"
            cluster[Autoscalers].see_once(source, Sign(author, evidence, at), now)

    return _handler(cluster, source, EVENTS.at().asking(fieldSelector=_RARE_EVENTS), objects.Event, put)


def sign_handlers(cluster: Cluster) -> list[EventHandler[Any]]:
    if not cluster[Autoscalers].are_detected:
        return []
    return [
        _signs(cluster, CONFIG_MAPS, objects.Object, _of_status, _STATUS),
        _signs(cluster, LEASES, objects.Lease, partial(_of_lease, CLUSTER_AUTOSCALER), _CLUSTER_AUTOSCALER_LEASE),
        _signs(cluster, LEASES, objects.Lease, partial(_of_lease, KARPENTER), _KARPENTER_LEASE),
        _signs(cluster, NODE_POOLS, _NodePool, _of_node_pool),
        _signs(cluster, CONFIG_MAPS, objects.ConfigMap, _of_ack_settings, _ACK_SETTINGS),
        _events(cluster),
    ]


class _Found(objects.Struct):
    name: str
    evidence: str = ""


class Finding(objects.Object):
    """What the signs came to when a snapshot was taken. The signs themselves would have lapsed when it is opened."""

    running: tuple[_Found, ...] = ()
    are_signs_read: bool = False

    @classmethod
    def of(cls, cluster: Cluster) -> "Finding":
        running = tuple(_Found(*one) for one in cluster[Autoscalers].running)
        return cls(objects.Metadata("autoscalers"), running, cluster[Autoscalers].are_signs_read)

    def restore(self, cluster: Cluster) -> None:
        cluster[Autoscalers].assume([Running(one.name, one.evidence) for one in self.running], self.are_signs_read)

"""Pods, reduced on arrival to small records. What replicas have in common is stored once."""

import sys
from array import array
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import msgspec

from extender.kube import objects
from extender.kube.koordinator import QOS_ANNOTATIONS
from extender.kube.objects import condition, epoch
from extender.kube.quantity import amount
from extender.state.pods.affinity import AffinityTerm, affinity_terms
from extender.state.pods.resources import PodResources, resources_of

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
UNIT_ANNOTATION = "scheduler-extender/unit"
PREVIOUS_COST = "scheduler-extender/previous-deletion-cost"
PREVIOUS_LABELS = "scheduler-extender/previous-labels"
UNIT_AFFINITY = "scheduler-extender/unit-affinity"
RELEASE = "scheduler-extender/release"  # the record of a move that has taken the pod from its ReplicaSet
STEERED = "scheduler-extender/steered"  # asks for the status webhook from the first rejection on
PROBE = "scheduler-extender/probe"  # a label, which the webhook answers in a dry run
STAND_IN = "scheduler-extender/stand-in"  # as a label and as an annotation
IGNORE_LABEL = "scheduler-extender/ignore"
UNSCHEDULABLE, AWAITING_NODE = "Unschedulable", "AwaitingNode"  # autoscalers act on the first reason only
POD_ENI = "k8s.aliyun.com/pod-eni"
BRANCH_ENI = "vpc.amazonaws.com/pod-eni"  # as a resource: the address comes with an interface of the pod's own
REVISION_LABEL = "pod-template-hash"
# The owners whose pods are all alike. A Rollout is Argo's.
REPLICATING_KINDS = "Deployment", "Rollout", "ReplicaSet", "ReplicationController", "StatefulSet"
OWNERS_OF_REPLICA_SETS = {"rollouts-pod-template-hash": "Rollout", REVISION_LABEL: "Deployment"}  # by revision label
_REVISION_LABELS = *OWNERS_OF_REPLICA_SETS, "controller-revision-hash"
_GROUP_LABELS = "scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name"
_IGNORED_BY_TERWAY = "k8s.aliyun.com/ignore-by-terway"
_MULTUS_NETWORKS = "k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network"
_ADDED_AT_BINDING = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"  # from Kubernetes 1.35
_EXPENDABLE_BELOW = -10  # Cluster Autoscaler's cut-off
_APP_LABELS = "app", "k8s-app", "app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component"


class UnitAnnotations(NamedTuple):
    """The annotations that we manage on a pod; None where one is absent."""

    unit_id: str | None
    cost: str | None
    previous_cost: str | None

    def as_annotations(self) -> dict[str, str | None]:
        return dict(zip((UNIT_ANNOTATION, DELETION_COST, PREVIOUS_COST), self, strict=True))


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str


class Peers(NamedTuple):
    """Replicas to be kept apart. Each revision of a Deployment is spread afresh, as the old one is about to go."""

    workload: Workload
    revision: str | None


class OomKill(NamedTuple):
    container: str
    at: float
    request: int  # of memory
    limit: int


class Pending(NamedTuple):
    """What only matters until the pod is bound."""

    spec: objects.PodSpec
    nominated_node: str
    unschedulable_message: str
    unscheduled_reason: str
    unscheduled_since: float
    stand_in_note: str
    previous_labels: str  # left by a binding that was cut short
    unit_affinity: str  # the webhook's note of the node affinity that it gave the pod


class Pod(msgspec.Struct, eq=False, gc=False):
    """Hidden from the garbage collector, whose pass over 150,000 of these would stall the verbs."""

    uid: str
    namespace: str
    name: str
    version: str
    node: str
    scheduler: str
    labels: Mapping[str, str]
    annotation_hashes: bytes  # policies may ask for any annotation, and whole ones are too big to keep
    unit_annotations: UnitAnnotations
    workload: Workload | None
    peers: Peers | None
    resources: PodResources
    priority: int
    needs_ip: bool
    has_ip: bool
    anti_affinity: tuple[objects.PodAffinityTerm, ...]
    created: float
    scheduled: float | None  # set only by a binding
    running_since: float
    started: bool
    ready: bool
    terminating: bool
    finished: bool
    failed: bool
    pending: Pending | None
    ip: str = ""
    has_other_networks: bool = False
    affinity_terms: tuple[AffinityTerm, ...] = ()
    turned_away_for: str = ""  # the reason that its kubelet gave
    release: str = ""
    gone_by: float = 0.0  # if it is terminating
    has_disks: bool = False
    oom_kills: tuple[OomKill, ...] = ()  # the last of each container
    qos_annotations: tuple[tuple[str, str], ...] = ()
    row: int = 0
    usage_slot: int = 0

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def spec(self) -> objects.PodSpec:
        assert self.pending, "only a pod that awaits a node keeps its spec"
        return self.pending.spec

    @property
    def nominated_node(self) -> str:
        return self.pending.nominated_node if self.pending else ""

    @property
    def unscheduled_reason(self) -> str:
        return self.pending.unscheduled_reason if self.pending else ""

    @property
    def is_unschedulable(self) -> bool:
        return self.unscheduled_reason == UNSCHEDULABLE

    @property
    def is_hidden(self) -> bool:
        """From autoscalers."""
        return self.unscheduled_reason == AWAITING_NODE

    @property
    def revision(self) -> str | None:
        return _revision(self.labels)[1]

    @property
    def is_in_a_group(self) -> bool:
        """kube-scheduler binds none of a group until it has found a node for each."""
        is_named = self.spec.workload_ref is not None or self.spec.scheduling_group is not None
        return is_named or any(key in self.labels for key in _GROUP_LABELS)

    @property
    def is_tied_to_its_node(self) -> bool:
        return self.workload is not None and self.workload.kind in ("DaemonSet", "Node")

    @property
    def placed_at(self) -> float:
        return self.scheduled or self.created

    @property
    def is_daemon(self) -> bool:
        return self.workload is not None and self.workload.kind == "DaemonSet"

    @property
    def is_batch(self) -> bool:
        return any(self.resources.batch)

    @property
    def is_expendable(self) -> bool:
        """A Batch pod for which no node is added or kept."""
        return self.priority < _EXPENDABLE_BELOW and self.is_batch

    @property
    def is_reschedulable(self) -> bool:
        """Whether it would have to move for its node to be removed."""
        return not (self.terminating or self.is_tied_to_its_node or self.is_expendable)

    def has_annotations(self, wanted: Mapping[str, str]) -> bool:
        return all(hash(pair) in array("q", self.annotation_hashes) for pair in wanted.items())


def noted_labels(annotation: str) -> dict[str, str | None]:
    """The pod's own values for labels that a unit has set, from PREVIOUS_LABELS."""
    try:
        return msgspec.json.decode(annotation, type=dict[str, str | None]) if annotation else {}
    except ValueError:
        return {}


_shared_bytes = lru_cache(maxsize=1024)(bytes)


def hashes_of(annotations: Mapping[str, str]) -> bytes:
    return _shared_bytes(array("q", map(hash, annotations.items())).tobytes()) if annotations else b""


@lru_cache(maxsize=8192)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in pairs}


_shared_annotations = lru_cache(maxsize=4096)(UnitAnnotations)


def _revision(labels: Mapping[str, str]) -> tuple[str, str | None]:
    """The label by which the pod's controller tells revisions apart, and its value."""
    for key in _REVISION_LABELS:
        if key in labels:
            return key, labels[key]
    return "", None


@lru_cache(maxsize=8192)
def _workload(namespace: str, owners: tuple[objects.Owner, ...], label: str, revision: str | None) -> Workload | None:
    """A Deployment's ReplicaSets are one workload. Each is named after it and the revision."""
    if not owners:
        return None
    owner = max(owners, key=lambda one: one.controller)
    if owner.kind == "ReplicaSet" and label in OWNERS_OF_REPLICA_SETS and owner.name.endswith(f"-{revision}"):
        return Workload(namespace, OWNERS_OF_REPLICA_SETS[label], owner.name.removesuffix(f"-{revision}"))
    return Workload(namespace, owner.kind, owner.name)


_shared_peers = lru_cache(maxsize=8192)(Peers)


def _peers(pod: objects.Pod, workload: Workload | None) -> Peers | None:
    """Pods that run to completion have none, and nor do those that are tied to a node."""
    labels = pod.metadata.labels
    if pod.spec.restart_policy != "Always" or (workload and workload.kind in ("Job", "DaemonSet", "Node")):
        return None
    if workload and workload.kind in REPLICATING_KINDS:
        return _shared_peers(workload, None if workload.kind == "StatefulSet" else _revision(labels)[1])
    app = [f"{key}={labels[key]}" for key in _APP_LABELS if key in labels] if labels else []
    if workload and not app:
        return _shared_peers(workload, None)
    name = ",".join(app or sorted(f"{key}={value}" for key, value in labels.items() if key not in _ADDED_AT_BINDING))
    return _shared_peers(Workload(pod.namespace, "Pod", name), None) if name else None


def _pending(pod: objects.Pod, scheduling: objects.Condition) -> Pending:
    return Pending(
        spec=pod.spec,
        nominated_node=pod.status.nominated_node_name,
        unschedulable_message=scheduling.message,
        unscheduled_reason=scheduling.reason,
        unscheduled_since=epoch(scheduling.last_transition_time),
        stand_in_note=pod.metadata.annotations.get(STAND_IN, ""),
        previous_labels=pod.metadata.annotations.get(PREVIOUS_LABELS, ""),
        unit_affinity=pod.metadata.annotations.get(UNIT_AFFINITY, ""),
    )


def _oom_kills(pod: objects.Pod) -> Iterator[OomKill]:
    for status in pod.status.init_container_statuses + pod.status.container_statuses:
        if status.last_state and (end := status.last_state.terminated) and end.reason == "OOMKilled":
            for container in (*pod.spec.init_containers, *(pod.spec.containers or ())):
                if container.name == status.name:
                    stated = container.resources.requests, container.resources.limits
                    request, limit = (amount("memory", one.get("memory", 0)) for one in stated)
                    yield OomKill(status.name, epoch(end.finished_at), request, limit)


def reduce_pod(pod: objects.Pod, *, created_default: float = 0.0, to_place: bool = False) -> Pod:
    """Raises ValueError for a bad quantity. With `to_place`, the pod counts as awaiting a node."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    annotations, namespace = metadata.annotations, sys.intern(pod.namespace)
    node = "" if to_place else sys.intern(spec.node_name)
    scheduling = condition(status.conditions, "PodScheduled")
    created = epoch(metadata.creation_timestamp, created_default)
    scheduled = epoch(scheduling.last_transition_time) if scheduling.holds else None
    running_since, started = scheduled or created, status.phase in ("Running", "Succeeded")
    for container in status.init_container_statuses + status.container_statuses:
        run = container.state.running or container.state.terminated
        if run and epoch(run.started_at) > 0:
            started = True
            if container.restart_count == 0:
                running_since = max(running_since, epoch(run.started_at))
    workload = _workload(namespace, metadata.owner_references, *_revision(metadata.labels))
    resources = resources_of(spec, status)
    has_own_interface = annotations.get(POD_ENI) == "true" or resources.requests.get(BRANCH_ENI)
    return Pod(
        uid=pod.uid,
        namespace=namespace,
        name=metadata.name,
        version=metadata.resource_version,
        node=node,
        scheduler=sys.intern(spec.scheduler_name),
        labels=_shared_labels(tuple(metadata.labels.items())),
        annotation_hashes=hashes_of(annotations),
        unit_annotations=_shared_annotations(
            annotations.get(UNIT_ANNOTATION), annotations.get(DELETION_COST), annotations.get(PREVIOUS_COST)
        ),
        workload=workload,
        peers=_peers(pod, workload),
        resources=resources,
        priority=max(-(2**31), min(spec.priority, 2**31)),
        needs_ip=not (spec.host_network or has_own_interface or metadata.labels.get(_IGNORED_BY_TERWAY) == "true"),
        has_ip=started or bool(status.pod_ip) or condition(status.conditions, "PodReadyToStartContainers").holds,
        anti_affinity=spec.affinity.pod_anti_affinity.required,
        created=created,
        scheduled=scheduled,
        running_since=running_since,
        started=started,
        ready=condition(status.conditions, "Ready").holds,
        terminating=metadata.deletion_timestamp is not None,
        finished=status.phase in ("Succeeded", "Failed"),
        failed=status.phase == "Failed",
        pending=None if node else _pending(pod, scheduling),
        ip=status.pod_ip,
        has_other_networks=not annotations.keys().isdisjoint(_MULTUS_NETWORKS),
        release=annotations.get(RELEASE, ""),
        gone_by=epoch(metadata.deletion_timestamp),
        has_disks=any(one.persistent_volume_claim or one.ephemeral or one.host_path for one in spec.volumes),
        oom_kills=tuple(_oom_kills(pod)) if status.container_statuses else (),
        qos_annotations=tuple((key, sys.intern(annotations[key])) for key in QOS_ANNOTATIONS if key in annotations)
        if annotations
        else (),
        affinity_terms=affinity_terms(namespace, spec.affinity),
        turned_away_for=status.reason
        if status.phase == "Failed" and not started and status.reason != "DeadlineExceeded"
        else "",
    )

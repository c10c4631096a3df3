"""The fields of Kubernetes objects that we use. Decoding skips the rest, and so does a snapshot."""

import re
from collections.abc import Hashable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from extender.kube.quantity import Quantity

Json = dict[str, Any]  # an object, or a part of one, as it is written


class Struct(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Frozen(msgspec.Struct, rename="camel", omit_defaults=True, gc=False, frozen=True):
    """Hashable, so that it can be part of a cache key."""


def epoch(moment: datetime | None, default: float = 0.0) -> float:
    if moment is None:
        return default
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def has_reached(version: str, goal: str) -> bool:
    """Versions of one kind are rising whole numbers."""
    return (len(version), version) >= (len(goal), goal)


class Owner(Frozen, frozen=True):
    kind: str = ""
    name: str = ""
    controller: bool = False


class Metadata(Struct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()


class Object(Struct):
    metadata: Metadata = msgspec.field(default_factory=Metadata)

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.metadata.name}"


class Condition(Struct):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None

    @property
    def holds(self) -> bool:
        return self.status.lower() == "true"

    @property
    def fails(self) -> bool:
        return self.status.lower() == "false"


def condition(conditions: tuple[Condition, ...], kind: str) -> Condition:
    for one in conditions:
        if one.type == kind:
            return one
    return _UNKNOWN


_UNKNOWN = Condition()


class Requirement(Frozen, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Struct):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Frozen, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Frozen, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodes(Frozen, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Frozen, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinityTerm(Struct):
    label_selector: LabelSelector | None = None
    topology_key: str = ""
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPods(Struct):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = msgspec.field(default_factory=PodAffinityTerm)


class PodAffinity(Frozen, frozen=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(Frozen, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Struct):
    when_unsatisfiable: str = "DoNotSchedule"
    topology_key: str = ""
    max_skew: int = 1
    min_domains: int = 1
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"

    def selector_for(self, labels: Mapping[str, str]) -> LabelSelector | None:
        """For a pod with these labels."""
        if (selector := self.label_selector) is None:
            return None
        shared = {key: labels[key] for key in self.match_label_keys if key in labels}
        return LabelSelector(selector.match_labels | shared, selector.match_expressions)


class Taint(Frozen, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Toleration(Frozen, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            if not (_DECIMAL.fullmatch(self.value) and _DECIMAL.fullmatch(taint.value)):
                return False
            return int(taint.value) > int(self.value) if self.operator == "Gt" else int(taint.value) < int(self.value)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Resources(Struct):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class Port(Struct):
    host_port: int = 0


class Container(Struct):
    name: str = ""
    image: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class Present(Struct):
    """A section of which only the presence matters."""


class PvcSource(Struct):
    claim_name: str = ""


class Volume(Struct):
    name: str = ""
    persistent_volume_claim: PvcSource | None = None
    empty_dir: Present | None = None
    host_path: Present | None = None
    ephemeral: Present | None = None


class PodSpec(Struct):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    restart_policy: str = "Always"
    host_network: bool = False
    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    volumes: tuple[Volume, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    resource_claims: tuple[Present, ...] = ()
    scheduling_gates: tuple[Present, ...] = ()
    workload_ref: Present | None = None  # a pod group, in Kubernetes 1.35
    scheduling_group: Present | None = None  # and from 1.36

    @property
    def pvc_names(self) -> list[str]:
        return [volume.persistent_volume_claim.claim_name for volume in self.volumes if volume.persistent_volume_claim]

    @property
    def hard_spread(self) -> list[SpreadConstraint]:
        return [one for one in self.topology_spread_constraints if one.when_unsatisfiable != "ScheduleAnyway"]

    @property
    def images(self) -> list[str]:
        """One for each container, spelled as nodes list them."""
        names = (one.image for one in (*self.init_containers, *(self.containers or ())))
        return [name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in names]

    @property
    def reach(self) -> Hashable:
        """Equal for specs whose selectors and tolerations admit the same nodes."""
        return frozenset(self.node_selector.items()), self.affinity.node_affinity.required, self.tolerations


class Started(Struct):
    started_at: datetime | None = None


class ContainerState(Struct):
    running: Started | None = None
    terminated: Started | None = None


class Terminated(Struct):
    reason: str = ""
    finished_at: datetime | None = None


class LastState(Struct):
    terminated: Terminated | None = None


class ContainerStatus(Struct):
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    restart_count: int = 0
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}
    last_state: LastState | None = None


class PodStatus(Struct):
    phase: str = "Pending"
    reason: str = ""
    nominated_node_name: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    @property
    def uid(self) -> str:
        """Hand-written manifests have no UID, so the name stands in."""
        return self.metadata.uid or self.key


class DaemonSetSpec(Struct):
    template: Pod = msgspec.field(default_factory=Pod)


class DaemonSet(Object):
    spec: DaemonSetSpec = msgspec.field(default_factory=DaemonSetSpec)


class Subject(Struct):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class EventSource(Frozen, frozen=True):
    component: str = ""
    host: str = ""


class Event(Object):
    involved_object: Subject = msgspec.field(default_factory=Subject)
    reason: str = ""
    message: str = ""
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    event_time: datetime | None = None
    source: EventSource = EventSource()


class ConfigMap(Object):
    data: dict[str, str] = {}


class LeaseSpec(Struct):
    holder_identity: str | None = None
    lease_duration_seconds: int = 15
    acquire_time: str | None = None
    renew_time: datetime | None = None


class Lease(Object):
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


class NodeClaimStatus(Struct):
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class NodeClaim(Object):
    """Karpenter's record of a node."""

    status: NodeClaimStatus = msgspec.field(default_factory=NodeClaimStatus)


class NodeSpec(Struct):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    pod_cidr: str = msgspec.field(default="", name="podCIDR")
    pod_cidrs: tuple[str, ...] = msgspec.field(default=(), name="podCIDRs")

    @property
    def cidrs(self) -> tuple[str, ...]:
        return self.pod_cidrs or ((self.pod_cidr,) if self.pod_cidr else ())


class NodeAddress(Struct):
    address: str = ""


class Image(Struct):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(Struct):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[NodeAddress, ...] = ()
    images: tuple[Image, ...] = ()


class Node(Object):
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class ServiceSpec(Struct):
    selector: dict[str, str] = {}


class Service(Object):
    spec: ServiceSpec = msgspec.field(default_factory=ServiceSpec)


class PvcSpec(Struct):
    volume_name: str = ""
    storage_class_name: str | None = None
    resources: Resources | None = None


class PersistentVolumeClaim(Object):
    spec: PvcSpec = msgspec.field(default_factory=PvcSpec)


class RequiredNodes(Frozen, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Struct):
    access_modes: tuple[str, ...] = ()
    node_affinity: RequiredNodes = RequiredNodes()


class PersistentVolume(Object):
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)


class LabelValues(Frozen, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Frozen, frozen=True):
    match_label_expressions: tuple[LabelValues, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class DeviceClassSpec(Struct):
    extended_resource_name: str = ""


class DeviceClass(Object):
    spec: DeviceClassSpec = msgspec.field(default_factory=DeviceClassSpec)

    def supplied(self) -> set[str]:
        """The extended resources that DRA supplies, which no node need list. A class can be requested by name too."""
        return {f"deviceclass.resource.kubernetes.io/{self.metadata.name}", self.spec.extended_resource_name} - {""}


class StorageCapacity(Object):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity = 0
    maximum_volume_size: Quantity | None = None


class Mount(Struct):
    mount_point: str = ""


class DatasetSpec(Struct):
    mounts: tuple[Mount, ...] = ()
    node_affinity: RequiredNodes = RequiredNodes()


class DatasetStatus(Struct):
    phase: str = ""


class Dataset(Object):
    spec: DatasetSpec = msgspec.field(default_factory=DatasetSpec)
    status: DatasetStatus = msgspec.field(default_factory=DatasetStatus)


class ResourcePolicy(Object):
    """The spec stays raw, so that a faulty one can still be named and given a status."""

    spec: Any = None
    status: Any = None


class ClusterResourcePolicy(ResourcePolicy):
    @property
    def namespace(self) -> str:
        return ""

    @property
    def key(self) -> str:
        return self.metadata.name


class NodeMetrics(Object):
    timestamp: datetime | None = None
    window: str = "0s"
    usage: dict[str, Quantity] = {}


class ContainerMetrics(Struct):
    name: str = ""
    usage: dict[str, Quantity] = {}


class PodMetrics(Object):
    timestamp: datetime | None = None
    window: str = "0s"
    containers: tuple[ContainerMetrics, ...] = ()

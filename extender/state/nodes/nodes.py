"""Nodes as rows of columns. Load columns come in pairs: CPU in millicores, memory in bytes."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np

from extender.base.jit import Floats, Mask
from extender.kube import objects
from extender.kube.quantity import Quantity, amounts
from extender.state.config import RESOURCES, Config
from extender.state.nodes.columns import ByResource
from extender.state.nodes.labels import LabelIndex
from extender.state.nodes.rows import UNKNOWN, Rows
from extender.state.pods.demand import is_extended
from extender.state.pods.pods import Pod

NO_LIMIT = 2**40
THRESHOLDS_ANNOTATION = "scheduling.koordinator.sh/usage-thresholds"
RAW_ALLOCATABLE_ANNOTATION = "node.koordinator.sh/raw-allocatable"
OUT_OF_STOCK_ANNOTATION = "scheduler-extender/out-of-stock"
NAME_FIELD = "metadata.name"
ZONE_LABEL = "topology.kubernetes.io/zone"
HOSTNAME_LABEL = "kubernetes.io/hostname"
SUFFICIENT_IP = "SufficientIP"
KEPT_BY = "scheduler-extender/kept-by"
# Cluster Autoscaler leaves a taint with this prefix off the template for new nodes. Its value names the installation.
IP_TAINT = objects.Taint("status-taint.cluster-autoscaler.kubernetes.io/no-pod-ip", effect="NoSchedule")
IP_TOLERATION = objects.Toleration(IP_TAINT.key, "Exists", effect=IP_TAINT.effect)
VIRTUAL_TAINT = objects.Taint("virtual-kubelet.io/provider", "alibabacloud", "NoSchedule")
_CORDON = objects.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
# What Cluster Autoscaler, Karpenter and `kubectl drain` put on a node before they evict its pods.
_DRAIN_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", _CORDON.key)
# Network interfaces and host files, which many ordinary nodes have and no large pod waits for.
_NO_DEVICES = (
    "vpc.amazonaws.com/*",
    "aliyun/*",
    "networking.gke.io*",
    "devices.kubevirt.io/*",
    "smarter-devices/*",
    "*.openshift.io/*",
    "*/fuse",
    "*/tun",
)


@lru_cache(maxsize=1024)
def _is_device(resource: str, ignored: tuple[str, ...]) -> bool:
    return is_extended(resource) and not any(fnmatchcase(resource, pattern) for pattern in _NO_DEVICES + ignored)


class _Thresholds(objects.Struct):
    usage_thresholds: dict[str, Annotated[float, msgspec.Meta(ge=0, le=100)]] = {}


@dataclass(slots=True)
class Node:
    """What is not worth a column."""

    labels: dict[str, str] = field(default_factory=dict)
    taints: dict[str, str] = field(default_factory=dict)  # "<effect> <key>" to value
    pods: set[Pod] = field(default_factory=set)
    created: float = 0.0
    addresses: tuple[str, ...] = ()
    sufficient_ip: objects.Condition = field(default_factory=objects.Condition)


class Nodes:
    def __init__(self, config: Config, rows: Rows) -> None:
        self._config = config
        self._rows = rows
        self.row_of, self.names = rows.row_of, rows.names
        capacity = rows.capacity
        self.details = [Node()]
        self.labels = LabelIndex(capacity)
        self.taints = LabelIndex(capacity)
        self.own_ip_taint = msgspec.structs.replace(IP_TAINT, value=config.installation)
        self.out_of_stock: dict[int, frozenset[str]] = {}

        self.present = np.zeros(capacity, np.bool_)
        self.virtual = np.zeros(capacity, np.bool_)
        self.holds_cache = np.zeros(capacity, np.bool_)
        self.has_devices = np.zeros(capacity, np.bool_)
        self.has_had_devices = False
        self.ip_shortage = np.zeros(capacity, np.bool_)
        self.ip_tainted = np.zeros(capacity, np.bool_)  # by this installation
        self.kept = np.zeros(capacity, np.bool_)  # from being scaled down, likewise
        self.spare = np.zeros(capacity, np.bool_)  # as the leader's last survey found
        self.ip_capacity = np.zeros(capacity, np.int64)  # by the limits that no pod there disputes
        self.ip_capacity_for_all = np.zeros(capacity, np.int64)  # by those that bind every namespace
        self.ips_used = np.zeros(capacity, np.int64)
        self.in_empty_subnet = np.zeros(capacity, np.bool_)  # to judge by its neighbours
        self.ips_held = np.zeros(capacity, np.int64)  # in use when that began
        self.ips_held_for = np.zeros(capacity, np.int64)  # the one namespace that says so, if it is one
        self.has_own_range = np.zeros(capacity, np.bool_)  # of IPs, so that it shares no subnet
        self.has_ip_doubt = np.zeros(capacity, np.bool_)  # pods have failed there lately
        self.ips_trusted = np.zeros(capacity, np.int64)  # then so many pods probably get one
        self.ips_doubted_by = np.zeros(capacity, np.int64)  # as `ips_held_for`
        self.tenants = np.zeros(capacity, np.int64)  # the pods that would keep an autoscaler from removing it
        self.lowest_priority = np.zeros(capacity, np.int64)
        self.size = np.zeros((capacity, 2))  # what pods can really use, whatever the node advertises
        self.machine_size = np.zeros((capacity, 2))  # the same, with the system's reserve
        self.thresholds = np.zeros((capacity, 2))
        self.load_limits = np.zeros((capacity, 2))  # the load from which a threshold refuses
        self.has_had_thresholds = False
        self.assumed_load = np.zeros((capacity, 2))  # from requests; stands in for a missing reading
        self.allocatable = ByResource(capacity)
        self.requested = ByResource(capacity)
        rows.keep(self)
        rows.grown.subscribe(self.labels.resize)
        rows.grown.subscribe(self.taints.resize)
        self._reset(UNKNOWN)

    @property
    def capacity(self) -> int:
        return self._rows.capacity

    def existing(self) -> list[str]:
        return [self.names[row] for row in np.flatnonzero(self.present)]

    def named(self, rows: Mask) -> set[str]:
        return {self.names[row] for row in np.flatnonzero(rows).tolist()}

    def out_of_ips(self) -> Mask:
        """By bound pods alone."""
        return self.present & (self.ip_shortage | (self.ips_used >= self.ip_capacity))

    def departing(self) -> Mask:
        """Being drained, or gone."""

        def tainted() -> Mask:
            return np.asarray(np.any([self.taints.having(f"NoSchedule {key}") for key in _DRAIN_TAINTS], axis=0))

        return self.taints.memo(_DRAIN_TAINTS, tainted) | ~self.present

    def fullness(self) -> Floats:
        """By requests, as autoscalers see it."""
        shares = [self.requested[name] / np.maximum(self.allocatable[name], 1) for name in RESOURCES]
        return np.asarray(np.max(shares, axis=0))

    def is_device(self, resource: str) -> bool:
        return _is_device(resource, self._config.devices.ignore)

    def row_for(self, name: str) -> int:
        """The node's row, made if it has none."""
        if name not in self.row_of:
            row = self._rows.take(name)
            if row == len(self.details):
                self.details.append(Node())
            self.lowest_priority[row] = NO_LIMIT
            self._reset(row)
        return self.row_of[name]

    def _reset(self, row: int) -> None:
        self.present[row] = self.virtual[row] = self.ip_shortage[row] = False
        self.holds_cache[row] = self.has_devices[row] = self.ip_tainted[row] = self.kept[row] = False
        self.ip_capacity[row] = self.ip_capacity_for_all[row] = NO_LIMIT
        self.size[row] = self.machine_size[row] = self.thresholds[row] = 0
        self.load_limits[row] = np.inf
        self.out_of_stock.pop(row, None)
        for column in self.allocatable.values():
            column[row] = 0

    def _relabel(self, row: int, labels: dict[str, str], taints: Collection[objects.Taint]) -> None:
        node = self.details[row]
        tainted = {f"{taint.effect} {taint.key}": taint.value for taint in taints}
        self.labels.replace(row, node.labels, labels)
        self.taints.replace(row, node.taints, tainted)
        node.labels, node.taints = labels, tainted

    def clear(self, row: int) -> None:
        self._reset(row)
        self._relabel(row, {}, ())

    def update(self, node: objects.Node) -> list[str]:
        """Returns the faults in its annotations, which are then ignored."""
        allocatable = amounts(node.status.allocatable or node.status.capacity, "status.allocatable")
        capacity = amounts(node.status.capacity, "status.capacity")
        metadata = node.metadata
        row = self.row_for(metadata.name)
        self._reset(row)
        labels = {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()}
        labels[NAME_FIELD] = metadata.name  # so that matchFields is one more label selector
        self._relabel(row, labels, node.spec.taints + (_CORDON,) * node.spec.unschedulable)
        self.present[row] = True
        self.virtual[row] = self._config.policy.virtual_node_selector.items() <= labels.items()
        self.holds_cache[row] = any(key.startswith(("fluid.io/s-", "fluid.io/dataset-num")) for key in labels)
        self.details[row].sufficient_ip = objects.condition(node.status.conditions, SUFFICIENT_IP)
        self.ip_tainted[row] = self.own_ip_taint in node.spec.taints
        self.kept[row] = metadata.annotations.get(KEPT_BY) == self._config.installation
        self.details[row].created = objects.epoch(metadata.creation_timestamp)
        self.details[row].addresses = tuple(one.address for one in node.status.addresses)
        self.allocatable.add(row, allocatable)
        if any(amount and self.is_device(resource) for resource, amount in allocatable.items()):
            self.has_devices[row] = self.has_had_devices = True
        if classes := metadata.annotations.get(OUT_OF_STOCK_ANNOTATION):
            self.out_of_stock[row] = frozenset(classes.replace(",", " ").split())
        faults = (
            self._read_size(row, metadata, allocatable, capacity),
            self._read_thresholds(row, metadata),
        )
        return [fault for fault in faults if fault]

    def _read_size(
        self, row: int, metadata: objects.Metadata, allocatable: Mapping[str, int], capacity: Mapping[str, int]
    ) -> str:
        """Koordinator can make a node advertise more than it has, and notes the truth in an annotation."""
        raw, fault = {}, ""
        if text := metadata.annotations.get(RAW_ALLOCATABLE_ANNOTATION):
            try:
                raw = amounts(msgspec.json.decode(text, type=dict[str, Quantity]), "its value")
            except (ValueError, RecursionError) as error:
                fault = f"annotation {RAW_ALLOCATABLE_ANNOTATION} is ignored: {error}"
        for index, resource in enumerate(RESOURCES):
            advertised, whole = allocatable.get(resource, 0), capacity.get(resource, 0)
            size = self.size[row, index] = raw.get(resource) or advertised
            # A capacity that covers the advertised amount has been inflated along with it.
            self.machine_size[row, index] = whole * size / advertised if whole >= advertised > 0 else whole or size
        return fault

    def _read_thresholds(self, row: int, metadata: objects.Metadata) -> str:
        own, fault = {}, ""
        if THRESHOLDS_ANNOTATION in metadata.annotations:
            try:
                text = metadata.annotations[THRESHOLDS_ANNOTATION]
                own = msgspec.json.decode(text, type=_Thresholds).usage_thresholds
            except (ValueError, RecursionError) as error:
                fault = f"annotation {THRESHOLDS_ANNOTATION} is ignored: {error}"
        for index, resource in enumerate(RESOURCES):
            percent = self.thresholds[row, index] = (own or self._config.load.thresholds).get(resource, 0)
            if percent and self.size[row, index]:  # Koordinator rounds to a whole percent before it compares
                self.load_limits[row, index] = (int(percent) + 0.5) / 100 * self.size[row, index]
                self.has_had_thresholds = True
        return fault

    def count(self, pod: Pod, sign: int) -> None:
        """Add a bound pod to its node, or with a `sign` of -1 take it off."""
        row, pods = pod.row, self.details[pod.row].pods
        self.ips_used[row] += sign * pod.needs_ip
        self.assumed_load[row, 0] += sign * pod.demand.assumed[0]
        self.assumed_load[row, 1] += sign * pod.demand.assumed[1]
        self.requested.add(row, pod.demand.requests, sign)
        self.tenants[row] += sign * pod.is_tenant
        if sign > 0:
            pods.add(pod)
            self.lowest_priority[row] = min(self.lowest_priority[row], pod.priority)
        else:
            pods.remove(pod)
            if all(other.priority > pod.priority for other in pods):
                self.lowest_priority[row] = min((other.priority for other in pods), default=NO_LIMIT)

    def selected_by(self, selector: objects.NodeSelector) -> Mask:
        def build() -> Mask:
            mask = np.zeros(self.capacity, np.bool_)
            for term in selector.node_selector_terms:
                if requirements := term.match_expressions + term.match_fields:
                    mask |= self.labels.meeting_all(requirements)
            return mask & self.present

        return self.labels.memo(selector, build)

    def untolerated(self, tolerations: tuple[objects.Toleration, ...], *effects: str) -> Mask:
        """The rows with a taint of one of these effects that none of the tolerations covers."""

        def bars(effect: str, key: str) -> Callable[[str | None], bool]:
            return lambda value: (
                value is not None
                and not any(toleration.tolerates(objects.Taint(key, value, effect)) for toleration in tolerations)
            )

        def build() -> Mask:
            mask = np.zeros(self.capacity, np.bool_)
            for taint in self.taints.values:
                effect, _, key = taint.partition(" ")
                if effect in effects:
                    mask |= self.taints.where(taint, bars(effect, key))
            return mask

        return self.taints.memo((tolerations, effects), build)

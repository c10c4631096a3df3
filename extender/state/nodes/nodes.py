"""Nodes as rows of columns. Load columns come in pairs: CPU in millicores, memory in bytes."""

import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache, partial

import msgspec
import numpy as np

from extender.base.jit import Floats, Ints, Mask
from extender.kube import objects
from extender.kube.objects import Taint
from extender.kube.quantity import Quantity, amounts
from extender.state.config import RESOURCES, CoreConfig
from extender.state.nodes.columns import ByResource
from extender.state.nodes.images import Images
from extender.state.nodes.labels import LabelIndex
from extender.state.nodes.rows import UNKNOWN, Rows
from extender.state.nodes.spot import CAPACITY_TYPE, capacity_type_of, has_notice
from extender.state.pods.pods import Pod
from extender.state.pods.resources import is_extended

NO_LIMIT = 2**40
RAW_ALLOCATABLE_ANNOTATION = "node.koordinator.sh/raw-allocatable"
OUT_OF_STOCK_ANNOTATION = "scheduler-extender/out-of-stock"
NAME_FIELD = "metadata.name"
ZONE_LABEL = "topology.kubernetes.io/zone"
HOSTNAME_LABEL = "kubernetes.io/hostname"
VIRTUAL_TAINT = objects.Taint("virtual-kubelet.io/provider", "alibabacloud", "NoSchedule")
_CORDON = objects.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
# What Cluster Autoscaler, Karpenter and `kubectl drain` put on a node before they evict its pods.
DRAIN_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", _CORDON.key)
# It keeps other schedulers' pods off a node that we are emptying. Its value names the installation, and Cluster
# Autoscaler leaves a taint with this prefix off the template for new nodes.
EMPTYING_TAINT = objects.Taint("status-taint.cluster-autoscaler.kubernetes.io/consolidating", effect="PreferNoSchedule")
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
    "tke.cloud.tencent.com/*",
    "*[-/]eni",
    "*[-/]ip",
    "*[-/]ips",
)


@lru_cache(maxsize=1024)
def _is_device(resource: str, ignored: tuple[str, ...]) -> bool:
    return is_extended(resource) and not any(fnmatchcase(resource, pattern) for pattern in _NO_DEVICES + ignored)


@dataclass(slots=True)
class Node:
    """What is not worth a column."""

    labels: dict[str, str] = field(default_factory=dict)
    taints: dict[str, str] = field(default_factory=dict)  # "<effect> <key>" to value
    pods: set[Pod] = field(default_factory=set)
    addresses: tuple[str, ...] = ()


class Nodes:
    def __init__(self, config: CoreConfig, rows: Rows) -> None:
        self._config = config
        self._rows = rows
        self.row_of, self.names = rows.row_of, rows.names
        capacity = rows.capacity
        self.details = [Node()]
        self.labels = LabelIndex(capacity)
        self.taints = LabelIndex(capacity)
        self.images = Images()
        self.out_of_stock: dict[int, frozenset[str]] = {}

        self.present = np.zeros(capacity, np.bool_)
        self.created = np.zeros(capacity)
        self.virtual = np.zeros(capacity, np.bool_)
        self.has_spot_notice = np.zeros(capacity, np.bool_)
        self.emptying = np.zeros(capacity, np.bool_)  # it has our taint, which `taints` leaves out
        self.has_devices = np.zeros(capacity, np.bool_)
        self.has_had_devices = False
        self.reschedulable = np.zeros(capacity, np.int64)  # the pods that would keep an autoscaler from removing it
        self.lowest_priority = np.zeros(capacity, np.int64)
        self.size = np.zeros((capacity, 2))  # what pods can really use, whatever the node advertises
        self.machine_size = np.zeros((capacity, 2))  # the same, with the system's reserve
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

    def mask_of(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(self.capacity, np.bool_)
        mask[[self.row_of[name] for name in names if name in self.row_of]] = True
        return mask

    def named(self, rows: Mask) -> set[str]:
        return {self.names[row] for row in np.flatnonzero(rows).tolist()}

    def departing(self) -> Mask:
        """Being drained, about to be taken back, or gone."""

        def tainted() -> Mask:
            return np.asarray(np.any([self.taints.having(f"NoSchedule {key}") for key in DRAIN_TAINTS], axis=0))

        return self.taints.memo(DRAIN_TAINTS, tainted) | self.has_spot_notice | ~self.present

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
        self.present[row] = self.virtual[row] = self.has_devices[row] = False
        self.has_spot_notice[row] = self.emptying[row] = False
        self.size[row] = self.machine_size[row] = 0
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
        self.images.replace(row, ())

    def update(self, node: objects.Node) -> list[str]:
        """Returns the faults in its annotations, which are then ignored."""
        allocatable = amounts(node.status.allocatable or node.status.capacity, "status.allocatable")
        capacity = amounts(node.status.capacity, "status.capacity")
        metadata = node.metadata
        row = self.row_for(metadata.name)
        self._reset(row)
        labels = {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()}
        labels[NAME_FIELD] = metadata.name  # so that matchFields is one more label selector
        self.virtual[row] = self._config.policy.virtual_node_selector.items() <= labels.items()
        if not self.virtual[row]:
            labels[CAPACITY_TYPE] = capacity_type_of(labels)
        ours = msgspec.structs.replace(EMPTYING_TAINT, value=self._config.installation)
        taints = [taint for taint in node.spec.taints if taint != ours]
        self._relabel(row, labels, taints + [_CORDON] * node.spec.unschedulable)
        self.emptying[row], self.has_spot_notice[row] = ours in node.spec.taints, has_notice(node)
        self.images.replace(row, node.status.images)
        self.present[row] = True
        self.created[row] = objects.epoch(metadata.creation_timestamp)
        self.details[row].addresses = tuple(one.address for one in node.status.addresses)
        self.allocatable.add(row, allocatable)
        if any(amount and self.is_device(resource) for resource, amount in allocatable.items()):
            self.has_devices[row] = self.has_had_devices = True
        if classes := metadata.annotations.get(OUT_OF_STOCK_ANNOTATION):
            self.out_of_stock[row] = frozenset(classes.replace(",", " ").split())
        return [error] if (error := self._read_size(row, metadata, allocatable, capacity)) else []

    def _read_size(
        self, row: int, metadata: objects.Metadata, allocatable: Mapping[str, int], capacity: Mapping[str, int]
    ) -> str:
        """Koordinator can make a node advertise more than it has, and notes the truth in an annotation."""
        raw, problem = {}, ""
        if text := metadata.annotations.get(RAW_ALLOCATABLE_ANNOTATION):
            try:
                raw = amounts(msgspec.json.decode(text, type=dict[str, Quantity]), "its value")
            except (ValueError, RecursionError) as error:
                problem = f"annotation {RAW_ALLOCATABLE_ANNOTATION} is ignored: {error}"
        for index, resource in enumerate(RESOURCES):
            advertised, whole = allocatable.get(resource, 0), capacity.get(resource, 0)
            size = self.size[row, index] = raw.get(resource) or advertised
            # A capacity that covers the advertised amount has been inflated along with it.
            self.machine_size[row, index] = whole * size / advertised if whole >= advertised > 0 else whole or size
        return problem

    def count(self, pod: Pod, sign: int) -> None:
        """Add a bound pod to its node, or with a `sign` of -1 take it off."""
        row, pods = pod.row, self.details[pod.row].pods
        self.assumed_load[row, 0] += sign * pod.resources.assumed[0]
        self.assumed_load[row, 1] += sign * pod.resources.assumed[1]
        self.requested.add(row, pod.resources.requests, sign)
        self.reschedulable[row] += sign * pod.is_reschedulable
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
        return self.taints.memo((tolerations, effects), lambda: self.count_untolerated(tolerations, *effects) > 0)

    def count_untolerated(self, tolerations: tuple[objects.Toleration, ...], *effects: str) -> Ints:
        def bars(effect: str, key: str, value: str | None) -> bool:
            return value is not None and not any(one.tolerates(Taint(key, value, effect)) for one in tolerations)

        def build() -> Ints:
            counts = np.zeros(self.capacity, np.int64)
            for taint in self.taints.values:
                effect, _, key = taint.partition(" ")
                if effect in effects:
                    counts += self.taints.where(taint, partial(bars, effect, key))
            return counts

        return self.taints.memo(("count", tolerations, effects), build)

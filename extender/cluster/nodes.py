"""Nodes as rows of columns. Load columns come in pairs: CPU in millicores, memory in bytes."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
import numpy as np

from extender.cluster.columns import grow_columns, grown
from extender.cluster.labels import LabelIndex
from extender.cluster.pods import Pod
from extender.config import RESOURCES, Config
from extender.jit import Floats, Mask
from extender.kube import objects
from extender.kube.quantity import amounts

UNKNOWN = 0  # the row that stands for every node we have not seen: no labels, no limits, no reading
NO_LIMIT = 2**40
THRESHOLDS_ANNOTATION = "scheduling.koordinator.sh/usage-thresholds"
OUT_OF_STOCK_ANNOTATION = "scheduler-extender/out-of-stock"
NAME_FIELD = "metadata.name"
VIRTUAL_TAINT = objects.Taint("virtual-kubelet.io/provider", "alibabacloud", "NoSchedule")
_CORDON = objects.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_FIRST_ROWS = 64


class _Thresholds(objects.Struct):
    usage_thresholds: dict[str, Annotated[float, msgspec.Meta(ge=0, le=100)]] = {}


@dataclass(slots=True)
class Node:
    """What is not worth a column."""

    labels: dict[str, str] = field(default_factory=dict)
    taints: dict[str, str] = field(default_factory=dict)  # "<effect> <key>" to value
    pods: set[Pod] = field(default_factory=set)


class Nodes:
    """A node has a row while it exists, and also while pods name it."""

    def __init__(self, config: Config, on_growth: Callable[[int], None]) -> None:
        self._config = config
        self._on_growth = on_growth
        self._free_rows: list[int] = []
        self.row_of: dict[str, int] = {}
        self.names = [""]
        self.names_version = 0
        self.details = [Node()]
        self.labels = LabelIndex(_FIRST_ROWS)
        self.taints = LabelIndex(_FIRST_ROWS)
        self.out_of_stock: dict[int, frozenset[str]] = {}

        self.present = np.zeros(_FIRST_ROWS, np.bool_)
        self.virtual = np.zeros(_FIRST_ROWS, np.bool_)
        self.holds_cache = np.zeros(_FIRST_ROWS, np.bool_)
        self.ip_shortage = np.zeros(_FIRST_ROWS, np.bool_)
        self.ip_capacity = np.zeros(_FIRST_ROWS, np.int64)
        self.ips_used = np.zeros(_FIRST_ROWS, np.int64)
        self.lowest_priority = np.zeros(_FIRST_ROWS, np.int64)
        self.size = np.zeros((_FIRST_ROWS, 2))
        self.thresholds = np.zeros((_FIRST_ROWS, 2))
        self.load_limits = np.zeros((_FIRST_ROWS, 2))  # the load from which a threshold refuses
        self.has_had_thresholds = False
        self.assumed_load = np.zeros((_FIRST_ROWS, 2))  # from requests; stands in for a missing reading
        self.allocatable: dict[str, Floats] = defaultdict(lambda: np.zeros(self.capacity))
        self.requested: dict[str, Floats] = defaultdict(lambda: np.zeros(self.capacity))
        self._reset(UNKNOWN)

    @property
    def capacity(self) -> int:
        return len(self.present)

    def existing(self) -> list[str]:
        return [self.names[row] for row in np.flatnonzero(self.present)]

    def row_for(self, name: str) -> int:
        """The node's row, made if it has none."""
        if name not in self.row_of:
            if not self._free_rows:
                self._append_row()
            row = self.row_of[name] = self._free_rows.pop()
            self.names[row] = name
            self.names_version += 1
            self.lowest_priority[row] = NO_LIMIT
            self._reset(row)
        return self.row_of[name]

    def _append_row(self) -> None:
        self._free_rows.append(len(self.names))
        self.names.append("")
        self.details.append(Node())
        if len(self.names) > self.capacity:
            rows = self.capacity * 3 // 2
            grow_columns(self, rows)
            for table in (self.allocatable, self.requested):
                table.update({resource: grown(column, rows) for resource, column in table.items()})
            self.labels.resize(rows)
            self.taints.resize(rows)
            self._on_growth(rows)

    def release_if_unused(self, row: int) -> None:
        if not self.present[row] and not self.details[row].pods:
            del self.row_of[self.names[row]]
            self.names[row] = ""
            self.names_version += 1
            self._free_rows.append(row)

    def _reset(self, row: int) -> None:
        self.present[row] = self.virtual[row] = self.holds_cache[row] = self.ip_shortage[row] = False
        self.ip_capacity[row] = NO_LIMIT
        self.size[row] = self.thresholds[row] = 0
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
        metadata = node.metadata
        row = self.row_for(metadata.name)
        self._reset(row)
        labels = {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()}
        labels[NAME_FIELD] = metadata.name  # so that matchFields is one more label selector
        self._relabel(row, labels, node.spec.taints + (_CORDON,) * node.spec.unschedulable)
        self.present[row] = True
        self.virtual[row] = self._config.policy.virtual_node_selector.items() <= labels.items()
        self.holds_cache[row] = any(key.startswith(("fluid.io/s-", "fluid.io/dataset-num")) for key in labels)
        self.ip_shortage[row] = objects.condition(node.status.conditions, self._config.ip.condition).fails
        self.size[row] = [allocatable.get(resource, 0) for resource in RESOURCES]
        for resource, amount in allocatable.items():
            self.allocatable[resource][row] = amount
        if classes := metadata.annotations.get(OUT_OF_STOCK_ANNOTATION):
            self.out_of_stock[row] = frozenset(classes.replace(",", " ").split())
        faults = self._read_ip_capacity(row, metadata), self._read_thresholds(row, metadata)
        return [fault for fault in faults if fault]

    def _read_ip_capacity(self, row: int, metadata: objects.Metadata) -> str:
        key = self._config.ip.capacity_annotation
        if key in metadata.annotations:
            text = metadata.annotations[key].strip()
            if not (text.isdecimal() and len(text) < 12):
                return f"annotation {key} is ignored: expected a whole number, got {text!r:.60}"
            self.ip_capacity[row] = int(text)
        return ""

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
        for resource, amount in pod.demand.requests.items():
            self.requested[resource][row] += sign * amount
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

"""What each node costs an hour, from the most exact source that knows it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints, Mask
from extender.features.prices.config import PricesConfig
from extender.kube import objects
from extender.state import RESOURCES, Cluster
from extender.state.nodes.spot import CAPACITY_TYPE, SPOT

PRICE_ANNOTATION = "scheduler-extender/price"  # on a snapshot's nodes, where a source knew it; `~` marks an estimate
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
HOURS_A_MONTH = 730
DEFAULT_RATES = 0.031611, 0.004237, 0.95  # OpenCost's, in dollars: a core, a GiB and a GPU
DEFAULT_SPOT_DISCOUNT = 60  # the least that Google states. More is usual, but a saving should not be overstated.
_GPU_LABELS = "nvidia.com/gpu.count", "cloud.google.com/gke-max-shared-clients-per-gpu"
_TOO_DEAR, _MOST_DOUBTS = 30, 5  # the first is in times the rates
_UNITS = 1000, 2**30, 1


def _count(label: str) -> int:
    return int(label) if label.isdecimal() and len(label) < 4 else 0


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def gpus_in(columns: Mapping[str, Floats], rows: int | slice = slice(None)) -> Any:
    return sum(column[rows] for name, column in columns.items() if is_gpu(name))


class Quote(NamedTuple):
    price: float
    is_estimate: bool


class Prices:
    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._config = config = cluster.config[PricesConfig]
        self._on_demand, self._on_spot = (
            {name.lower(): price for name, price in listed.items()}
            for listed in (config.instance_types, config.spot_instance_types)
        )
        self._stated_rates = config.cpu, config.memory, config.gpu
        rates = (usual if own is None else own for own, usual in zip(self._stated_rates, DEFAULT_RATES, strict=True))
        self._rates = [rate / unit for rate, unit in zip(rates, _UNITS, strict=True)]  # an array would be a column
        self._reported: dict[str, Quote] = {}  # by OpenCost or a snapshot
        self.of_nodes = np.zeros(cluster.rows.capacity)
        self.is_estimate = np.zeros(cluster.rows.capacity, np.bool_)
        self.by_size = np.zeros(cluster.rows.capacity)  # of all that pods can have there, at the rates
        cluster.rows.keep(self)
        cluster.node_set.subscribe(self._set_node)
        cluster.node_removed.subscribe(self._remove_node)

    def _set_node(self, node: objects.Node, _now: float, _errors: list[str]) -> None:
        noted, price = node.metadata.annotations.get(PRICE_ANNOTATION, ""), math.nan
        with suppress(ValueError):
            price = float(noted.removeprefix("~"))
        self.report(node.metadata.name, price, is_estimate=noted.startswith("~"))

    def _remove_node(self, name: str) -> None:
        self._reported.pop(name, None)

    def report(self, name: str, price: float, *, is_estimate: bool = False) -> None:
        """A number that is no price only has the node priced again."""
        if (row := self._nodes.row_of.get(name)) and self._nodes.present[row]:
            if 0 <= price < 1e9:
                self._reported[name] = Quote(price, is_estimate)
            self.of_nodes[row], self.is_estimate[row] = self._quote(row)
            self.by_size[row] = np.dot(self._rates, (*self._nodes.size[row], self._gpus(row)))

    def _gpus(self, row: int) -> float:
        """Whole ones, and not the shares into which a device plugin may cut them."""
        labels, listed = self._nodes.details[row].labels, gpus_in(self._nodes.allocatable, row)
        whole, shares = (_count(labels.get(key, "")) for key in _GPU_LABELS)
        return whole or listed / (shares or 1)

    def _instance_type(self, row: int) -> str:
        return self._nodes.details[row].labels.get(INSTANCE_TYPE, "").lower()

    def _quote(self, row: int) -> Quote:
        labels, kind = self._nodes.details[row].labels, self._instance_type(row)
        if rule := next((one for one in self._config.labels if one.selector.items() <= labels.items()), None):
            return Quote(rule.price, False)
        size = (*self._nodes.machine_size[row], self._gpus(row))
        lacks_a_rate = any(amount and rate is None for amount, rate in zip(size, self._stated_rates, strict=True))
        own = (
            Quote(self._on_demand[kind], False)
            if kind in self._on_demand
            else Quote(np.dot(self._rates, size), lacks_a_rate)
        )
        own = self.on_spot(row, own) if labels.get(CAPACITY_TYPE) == SPOT else own
        reported = self._reported.get(self._nodes.names[row])
        return (
            reported if reported and own.is_estimate and not (reported.is_estimate and kind in self._on_demand) else own
        )

    def on_spot(self, row: int, on_demand: Quote) -> Quote:
        """For a node like this one."""
        if (stated := self._on_spot.get(self._instance_type(row))) is not None:
            return Quote(stated, False)
        discount = self._config.spot_discount
        share = 1 - (DEFAULT_SPOT_DISCOUNT if discount is None else discount) / 100
        return Quote(share * on_demand.price, on_demand.is_estimate or discount is None)

    def _requested(self) -> FloatTable:
        return np.column_stack([self._nodes.requested[name] for name in RESOURCES]).astype(np.float64)

    def hourly(self) -> Floats:
        """By row. A virtual node costs what its pods request."""
        nodes = self._nodes
        return np.where(nodes.virtual, self._requested() @ self._rates[:2], self.of_nodes) * nodes.present

    def rates(self, rows: Ints | slice = slice(None)) -> FloatTable:
        """An hour of a millicore and of a byte on each: the node's price, split as the rates would split it."""
        by_size = self.by_size[rows]
        scale = np.divide(self.of_nodes[rows], by_size, out=np.zeros_like(by_size), where=by_size > 0)
        return np.outer(np.where(self._nodes.virtual[rows], 1, scale), self._rates[:2])

    def gpu_rates(self) -> Floats:
        """By row, an hour of each GPU that the node lists: the part of its price that is not for CPU or memory."""
        rest = np.maximum(self.of_nodes - (self.rates() * self._nodes.size).sum(axis=1), 0)
        rates: Floats = rest / np.maximum(gpus_in(self._nodes.allocatable), 1)
        return rates

    def idle(self, used: FloatTable, is_read: Mask) -> Floats:
        """By row, an hour of what nothing uses; for GPUs, or without a reading, of what nothing requests."""
        nodes = self._nodes
        free = np.maximum(nodes.size - np.where(is_read[:, None], used, self._requested()), 0)
        free_gpus = np.maximum(gpus_in(nodes.allocatable) - gpus_in(nodes.requested), 0)
        idle: Floats = ((free * self.rates()).sum(axis=1) + free_gpus * self.gpu_rates()) * (
            nodes.present & ~nodes.virtual
        )
        return idle

    def doubts(self) -> Iterator[str]:
        """About the prices by instance type, where there are any."""
        if not (self._on_demand or self._on_spot):
            return
        rows = np.flatnonzero(self._nodes.present & ~self._nodes.virtual).tolist()
        lacking = Counter(self._instance_type(row) or "(none)" for row in rows if self.is_estimate[row])
        for kind, count in lacking.most_common(_MOST_DOUBTS):
            yield f"No {'spot ' * (kind in self._on_demand)}price is listed for {kind}, the type of {count:,} node(s)."
        dear = (row for row in rows if self.of_nodes[row] > _TOO_DEAR * self.by_size[row] > 0)
        if self._config.currency in "$€£" and (row := next(dear, None)):
            yield f"{self._nodes.names[row]} costs {self.of_nodes[row]:g} an hour. Is that the price of a month?"

    def annotations_for(self, name: str) -> dict[str, str]:
        row = self._nodes.row_of[name]
        is_by_default = self.is_estimate[row] and self._instance_type(row) not in self._on_demand
        noted = "~" * bool(self.is_estimate[row]) + str(self.of_nodes[row])
        return {} if is_by_default or self._nodes.virtual[row] else {PRICE_ANNOTATION: noted}

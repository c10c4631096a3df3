"""Load readings, in the one form that every source is turned into."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from extender.base.values import seconds
from extender.kube import objects
from extender.kube.quantity import Quantity, amounts
from extender.state.cluster import Cluster
from extender.state.config import RESOURCES
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.resources import Load


class Reading(NamedTuple):
    node: str
    start: float
    end: float
    cpu: float
    memory: float


def cpu_and_memory(usage: dict[str, Quantity], key: str) -> tuple[int, int]:
    found = amounts(usage, key)
    if missing := [resource for resource in RESOURCES if resource not in found]:
        raise ValueError(f"{key}.{missing[0]}: this key is required")
    return found["cpu"], found["memory"]


def load_of_pod(item: objects.PodMetrics) -> Load:
    loads = [cpu_and_memory(one.usage, f"containers[{index}].usage") for index, one in enumerate(item.containers)]
    return float(sum(cpu for cpu, _ in loads)), float(sum(memory for _, memory in loads))


def from_node_metrics(item: objects.NodeMetrics, now: float) -> Reading:
    end = objects.epoch(item.timestamp, now)
    try:
        window = seconds(item.window)
    except ValueError as error:
        raise ValueError(f"window: {error}") from None
    return Reading(item.metadata.name, end - window, end, *cpu_and_memory(item.usage, "usage"))


def record(cluster: Cluster, readings: Iterable[Reading]) -> None:
    """Call `cluster.usage.fade` after the last batch."""
    nodes = cluster.nodes
    rows = ((nodes.row_of.get(reading.node, UNKNOWN), reading) for reading in readings)
    by_row = {row: reading[1:] for row, reading in rows if nodes.present[row]}
    if by_row:
        table = np.array(list(by_row.values()), np.float64)
        cluster.usage.record(np.fromiter(by_row, np.int64), table[:, 0], table[:, 1], table[:, 2:])

"""Node load from Koordinator's NodeMetric objects."""

from datetime import datetime

import msgspec

from extender.base.values import seconds
from extender.features.load.config import LoadConfig
from extender.kube import objects
from extender.kube.quantity import Quantity
from extender.state.usage.readings import Reading, cpu_and_memory


class _Usage(objects.Struct):
    resources: dict[str, Quantity] = {}


class _Aggregate(objects.Struct):
    duration: str = "0s"
    usage: dict[str, _Usage] = {}


class _NodeUsage(objects.Struct):
    node_usage: _Usage = msgspec.field(default_factory=_Usage)
    aggregated_node_usages: tuple[_Aggregate, ...] = ()


class _Status(objects.Struct):
    update_time: datetime | None = None
    node_metric: _NodeUsage | None = None


class NodeMetric(objects.Object):
    status: _Status = msgspec.field(default_factory=_Status)


def reading_of(item: NodeMetric, config: LoadConfig, now: float) -> Reading | None:
    """Its own aggregate of our kind that is nearest to our window, else its five-minute average."""
    metric = item.status.node_metric
    if metric is None:
        return None
    options = [
        (seconds(one.duration), one.usage[config.aggregation])
        for one in metric.aggregated_node_usages
        if config.aggregation in one.usage and one.usage[config.aggregation].resources
    ] or [(300, metric.node_usage)]
    span, usage = min(options, key=lambda option: abs(option[0] - config.window))
    if not usage.resources:  # koordlet has no samples yet
        return None
    end = objects.epoch(item.status.update_time, now)
    return Reading(item.metadata.name, end - span, end, *cpu_and_memory(usage.resources, "resources"))

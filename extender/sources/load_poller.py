"""Polls the configured source of node load. While it is away, readings expire and requests stand in."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

import msgspec

from extender.cluster.state import Cluster
from extender.config import LoadConfig, seconds
from extender.kube import objects, resources
from extender.kube.client import ApiError, Client
from extender.kube.quantity import Quantity
from extender.kube.resources import Resource
from extender.pacing import in_slices
from extender.sources import prometheus
from extender.sources.readings import Reading, cpu_and_memory, from_node_metrics, record

log = logging.getLogger(__name__)
T = TypeVar("T")

_MAX_CLOCK_SKEW = 60
_BATCH = 250


class _Usage(objects.Struct):
    resources: dict[str, Quantity] = {}


class _Aggregate(objects.Struct):
    duration: str = "0s"
    usage: dict[str, _Usage] = {}


class _NodeUsage(objects.Struct):
    node_usage: _Usage = msgspec.field(default_factory=_Usage)
    aggregated_node_usages: tuple[_Aggregate, ...] = ()


class _KoordinatorStatus(objects.Struct):
    update_time: datetime | None = None
    node_metric: _NodeUsage | None = None


class _KoordinatorMetric(objects.Object):
    status: _KoordinatorStatus = msgspec.field(default_factory=_KoordinatorStatus)


def _from_koordinator(item: _KoordinatorMetric, config: LoadConfig) -> Reading | None:
    """Its own aggregate of our kind that is nearest to our window, else its five-minute average."""
    status = item.status
    if status.update_time is None or status.node_metric is None:
        return None
    options = [
        (seconds(one.duration), one.usage[config.aggregation])
        for one in status.node_metric.aggregated_node_usages
        if config.aggregation in one.usage and one.usage[config.aggregation].resources
    ] or [(300, status.node_metric.node_usage)]
    span, usage = min(options, key=lambda option: abs(option[0] - config.window))
    end = objects.epoch(status.update_time)
    return Reading(item.metadata.name, end - span, end, *cpu_and_memory(usage.resources, "resources"))


class LoadPoller:
    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._client = client
        self._cluster = cluster
        self._config = cluster.config.load
        self._fault = ""
        self.polled = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.poll()
            self.polled.set()
            await asyncio.sleep(self._config.poll_interval)

    async def poll(self) -> None:
        fault = ""
        try:
            readings = await self._fetch()
            # A reading dated far ahead would never expire, and would hide every later one.
            latest = time.time() + _MAX_CLOCK_SKEW
            for start in range(0, len(readings), _BATCH):
                record(self._cluster, (one for one in readings[start : start + _BATCH] if one.end < latest))
                await asyncio.sleep(0)
        except (ApiError, prometheus.PrometheusError) as error:
            fault = str(error)
        self._cluster.usage.fade(time.time())
        if fault and fault != self._fault:
            message = "no readings from the load.source %s (%s); nodes without a fresh one are ranked by requests"
            log.warning(message, self._config.source, fault)
        elif self._fault and not fault:
            log.info("load readings are back")
        self._fault = fault

    async def _fetch(self) -> list[Reading]:
        config = self._config
        if config.source == "metrics-server":
            return await self._list(
                resources.NODE_METRICS, objects.NodeMetrics, lambda item: from_node_metrics(item, time.time())
            )
        if config.source == "koordinator":
            return await self._list(
                resources.KOORDINATOR_METRICS,
                _KoordinatorMetric,
                lambda item: _from_koordinator(item, config),
            )
        if config.source == "prometheus":
            return await prometheus.read(config.prometheus, self._cluster.nodes)
        return []

    async def _list(self, resource: Resource, kind: type[T], read: Callable[[T], Reading | None]) -> list[Reading]:
        readings, faults = [], []
        decoder = msgspec.json.Decoder(kind)
        async for raw in in_slices(await self._client.items(resource.at())):
            try:
                if reading := read(decoder.decode(raw)):
                    readings.append(reading)
            except ValueError as error:
                faults.append(str(error))
        self._cluster.problems.note(resource.kind, "list", f"readings are skipped: {faults[0]}" if faults else "")
        return readings

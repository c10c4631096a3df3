"""Polls the configured source of node load. While it is away, readings expire and requests stand in."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from extender.cluster.state import Cluster
from extender.kube import objects, resources
from extender.kube.client import ApiError, Client
from extender.kube.resources import Resource
from extender.pacing import in_slices
from extender.sources import koordinator, prometheus
from extender.sources.readings import Reading, from_node_metrics, record

log = logging.getLogger(__name__)
T = TypeVar("T")

CLOCK_PROBLEM = "Load", "readings"
_MAX_CLOCK_SKEW = 60
_BATCH = 250


class LoadPoller:
    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._client = client
        self._cluster = cluster
        self._config = cluster.config.load
        self._fault = ""
        self._skew = ""
        self.polled = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.poll()
            self.polled.set()
            await asyncio.sleep(self._config.poll_interval)

    async def poll(self) -> None:
        fault = ""
        try:
            readings = self._without_skew(await self._fetch(), time.time())
            for start in range(0, len(readings), _BATCH):
                record(self._cluster, readings[start : start + _BATCH])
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

    def _without_skew(self, readings: list[Reading], now: float) -> list[Reading]:
        """A reading dated far ahead would never expire, and would hide every later one."""
        newest = max(readings, key=lambda one: one.end, default=None)
        skew = fault = ""
        if newest and newest.end > now + _MAX_CLOCK_SKEW:
            skew = "ahead"
            fault = (
                f"clock skew: that of {newest.node} is dated {newest.end - now:.0f}s ahead of this host's clock; "
                f"those more than {_MAX_CLOCK_SKEW}s ahead are not used"
            )
        elif newest and newest.end <= now - self._config.expiry:
            skew = "behind"
            fault = (
                f"clock skew, or a stalled source: the newest is dated {now - newest.end:.0f}s ago, "
                "which is beyond load.expiry, so none is used"
            )
        if skew != self._skew:  # the figure differs at each poll, and would be logged each time
            self._skew = skew
            self._cluster.problems.note(*CLOCK_PROBLEM, fault)
        return [one for one in readings if one.end <= now + _MAX_CLOCK_SKEW]

    async def _fetch(self) -> list[Reading]:
        config = self._config
        if config.source in ("auto", "metrics-server"):
            return await self._list(
                resources.NODE_METRICS, objects.NodeMetrics, lambda item: from_node_metrics(item, time.time())
            )
        if config.source == "koordinator":
            return await self._list(
                resources.KOORDINATOR_METRICS,
                koordinator.NodeMetric,
                lambda item: koordinator.reading_of(item, config, time.time()),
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

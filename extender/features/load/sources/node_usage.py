"""Polls the first source of node load that has readings. With none, readings expire and requests stand in."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from extender.features.load.config import LoadConfig
from extender.features.load.sources import prometheus
from extender.features.load.sources.koordinator import NodeMetric, reading_of
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import KOORDINATOR_METRICS, NODE_METRICS, Resource
from extender.runtime.caches import Poller
from extender.runtime.pacing import in_slices
from extender.runtime.prometheus import PrometheusError
from extender.state import Cluster, Reading, from_node_metrics, record
from extender.state.usage.usage import NoReadings

log = logging.getLogger(__name__)
T = TypeVar("T")
_Read = Callable[[T, float], Reading | None]

CLOCK_PROBLEM = "Load", "readings"
_MAX_CLOCK_SKEW = 60
_BATCH = 250
_NONE_FRESH = NoReadings("it has no fresh reading")


def sources_of(config: LoadConfig) -> list[str]:
    """In the order in which they are asked. A URL alone does not displace a metrics-server that works."""
    if config.source == "auto":
        return ["metrics-server", *(["prometheus"] if config.prometheus.url else []), "koordinator"]
    return [] if config.source == "none" else [config.source]


class LoadPoller(Poller):
    name, patience = "load", 5

    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._client = client
        self._cluster = cluster
        self._config = cluster.config[LoadConfig]
        self._error = ""
        self._skew = ""

    def interval(self) -> float:
        return self._config.poll_interval

    async def poll(self) -> None:
        usage = self._cluster.usage
        source, readings = await self._first_with_readings()
        readings = self._without_skew(readings, time.time())
        if source and source != usage.source:
            log.info("load is read from %s", source)
            usage.source = source
        for start in range(0, len(readings), _BATCH):
            record(self._cluster, readings[start : start + _BATCH])
            await asyncio.sleep(0)
        usage.fade(time.time())
        errors = (f"{name} ({one.why})" for name, one in usage.lacking.items() if self._is_missed(name, one))
        error = "" if source else " or ".join(errors)
        if error and error != self._error:
            log.warning("no readings from the load.source %s; nodes without a fresh one are ranked by requests", error)
        elif self._error and source:
            log.info("load readings are back")
        self._error = error

    def _is_expected(self, source: str) -> bool:
        return source in (self._config.source, self._cluster.usage.source)

    def _is_missed(self, source: str, lack: NoReadings) -> bool:
        """Under `auto`, a source that is not installed is no fault. Koordinator's objects can outlast Koordinator."""
        is_installed = source != "koordinator" and lack.status != 404
        return lack is not _NONE_FRESH and (is_installed or self._is_expected(source))

    async def _first_with_readings(self) -> tuple[str | None, list[Reading]]:
        """If none has a fresh one, the readings are those whose dates may tell why."""
        lacking, misdated = dict[str, NoReadings](), list[Reading]()
        try:
            for source in sources_of(self._config):
                try:
                    readings, now = await self._fetch(source), time.time()
                except ApiError as error:
                    lacking[source] = NoReadings(str(error), error.status)
                except PrometheusError as error:
                    lacking[source] = NoReadings(str(error))
                else:
                    if any(now - self._config.expiry < one.end <= now + _MAX_CLOCK_SKEW for one in readings):
                        return source, readings
                    lacking[source] = _NONE_FRESH
                    if not misdated and (source != "koordinator" or self._is_expected(source)):
                        misdated = readings
            return None, misdated
        finally:
            self._cluster.usage.lacking = lacking

    def _without_skew(self, readings: list[Reading], now: float) -> list[Reading]:
        """A reading dated far ahead would never expire, and would hide every later one."""
        newest = max(readings, key=lambda one: one.end, default=None)
        skew = error = ""
        if newest and newest.end > now + _MAX_CLOCK_SKEW:
            skew = "ahead"
            error = (
                f"clock skew: that of {newest.node} is dated {newest.end - now:.0f}s ahead of this host's clock; "
                f"those more than {_MAX_CLOCK_SKEW}s ahead are not used"
            )
        elif newest and newest.end <= now - self._config.expiry:
            skew = "behind"
            error = (
                f"clock skew, or a stalled source: the newest is dated {now - newest.end:.0f}s ago, "
                "which is beyond load.expiry, so none is used"
            )
        if skew != self._skew:  # the figure differs at each poll, and would be logged each time
            self._skew = skew
            self._cluster.problems.note(*CLOCK_PROBLEM, error)
        return [one for one in readings if one.end <= now + _MAX_CLOCK_SKEW]

    async def _fetch(self, source: str) -> list[Reading]:
        config = self._config
        if source == "metrics-server":
            return await self._list(NODE_METRICS, objects.NodeMetrics, from_node_metrics)
        if source == "koordinator":
            return await self._list(KOORDINATOR_METRICS, NodeMetric, lambda one, now: reading_of(one, config, now))
        return await prometheus.read(config.prometheus, self._cluster.nodes)

    async def _list(self, resource: Resource, kind: type[T], read: _Read[T]) -> list[Reading]:
        readings, errors = [], []
        decoder = msgspec.json.Decoder(kind)
        async for raw in in_slices(await self._client.items(resource.at())):
            try:
                if reading := read(decoder.decode(raw), time.time()):
                    readings.append(reading)
            except ValueError as error:
                errors.append(str(error))
        self._cluster.problems.note(resource.kind, "list", f"readings are skipped: {errors[0]}" if errors else "")
        return readings

"""Reads the nodes' prices from OpenCost's gauge, where a Prometheus holds it."""

import logging

from extender.features.load.config import LoadConfig
from extender.features.prices.prices import Prices
from extender.runtime.caches import Poller
from extender.runtime.pacing import in_slices
from extender.runtime.prometheus import PrometheusError, prometheus_at
from extender.state import Cluster

log = logging.getLogger(__name__)

# Scraped without honor_labels, the gauge's own label gives way to that of OpenCost's pod.
_QUERY = "max by (node, exported_node) (node_total_hourly_cost) > 0"


class OpenCostPoller(Poller):
    name = "opencost"

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._error = ""

    def interval(self) -> float:
        return 300

    async def poll(self) -> None:
        try:
            async with prometheus_at(self._cluster.config[LoadConfig].prometheus) as prometheus:
                found = await prometheus.instant(_QUERY)
        except PrometheusError as error:
            if str(error) != self._error:
                log.warning("OpenCost's prices cannot be looked for: %s", error)
            self._error = str(error)
            return
        self._error = ""
        async for series in in_slices(found):
            name = series.metric.get("exported_node") or series.metric.get("node", "")
            self._cluster[Prices].report(name, series.value[1])

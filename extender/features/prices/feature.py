"""What prices add to the extender."""

import time
from collections.abc import Iterator

from extender.features.feature import Feature
from extender.features.load.config import LoadConfig
from extender.features.prices.bill import bill_of
from extender.features.prices.metrics import COST, IDLE_COST, SPOT_SHARE
from extender.features.prices.opencost import OpenCostPoller
from extender.features.prices.prices import Prices
from extender.kube.client import Client
from extender.runtime.caches import Poller
from extender.runtime.metrics import Sample
from extender.state import Cluster


class PricesFeature(Feature):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        cluster.add(Prices(cluster))

    def pollers(self, client: Client) -> list[Poller]:
        return [OpenCostPoller(self.cluster)] if self.cluster.config[LoadConfig].prometheus.url else []

    def gauges(self) -> Iterator[Sample]:
        bill = bill_of(self.cluster, time.time())
        labels = (str(bill.is_estimate).lower(),)
        yield COST, labels, bill.cost_per_month
        yield IDLE_COST, labels, bill.idle_cost_per_month
        yield SPOT_SHARE, (), bill.spot_percent / 100

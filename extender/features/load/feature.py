"""What real load adds to the extender."""

import time
from collections.abc import Iterator

from extender.features.feature import Feature
from extender.features.load.config import LoadConfig
from extender.features.load.heat import Heat, Overload
from extender.features.load.metrics import FRESH_NODES
from extender.features.load.packing import Packing
from extender.features.load.real_load import RealLoad
from extender.features.load.sources.node_usage import LoadPoller
from extender.features.load.sources.pod_usage import PodUsagePoller
from extender.features.load.thresholds import NodeThresholds, Thresholds
from extender.features.permissions import Permission
from extender.kube.client import Client
from extender.kube.resources import KOORDINATOR_METRICS, NODE_METRICS, POD_METRICS
from extender.runtime.caches import Poller
from extender.runtime.metrics import Sample
from extender.state import Cluster


class LoadFeature(Feature):
    rules = (Thresholds,)
    scorers = Heat, Overload, Packing, RealLoad
    permissions = (
        Permission("list", NODE_METRICS, "Load", when=("load.source=auto|load.source=metrics-server",)),
        Permission("list", KOORDINATOR_METRICS, "Load", when=("load.source=auto|load.source=koordinator",)),
        Permission("list", POD_METRICS, "Estimates", unless=("load.source=none", "load.learn=false")),
    )

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        cluster.add(NodeThresholds(cluster))

    def pollers(self, client: Client) -> list[Poller]:
        is_wanted = self.cluster.config[LoadConfig].learns or self.cluster.usage.batch
        of_pods = [PodUsagePoller(client, self.cluster)] if is_wanted else []
        return [LoadPoller(client, self.cluster), *of_pods]

    def gauges(self) -> Iterator[Sample]:
        usage = self.cluster.usage
        yield FRESH_NODES, (), int(usage.fresh(time.time()).sum())

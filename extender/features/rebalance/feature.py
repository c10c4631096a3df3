"""What rebalancing adds to the extender."""

from extender.features.feature import Feature, Runtime
from extender.features.permissions import Permission, to_evict
from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.controller import Rebalancing
from extender.features.rebalance.stays_cool import StaysCool
from extender.kube.resources import EVENTS, POD_METRICS, VOLUMES
from extender.runtime.tasks import Job

_ON = ("rebalance.enabled=true",)


class RebalanceFeature(Feature):
    rules = (StaysCool,)
    permissions = (
        Permission("list", POD_METRICS, "Rebalancing", when=_ON),
        Permission("list", EVENTS, "Rebalancing", when=_ON),
        Permission("get", VOLUMES, "Rebalancing", when=_ON),
        to_evict("Rebalancing", _ON),
    )

    def move_strategies(self, runtime: Runtime) -> dict[str, Job]:
        is_on = self.cluster.config[RebalanceConfig].enabled
        return {"rebalance": Rebalancing(self.cluster, runtime).run} if is_on else {}

"""What IP limits add to the extender."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from extender.base.jit import Ints
from extender.features.feature import Feature, Runtime
from extender.features.ips.cni import cilium
from extender.features.ips.cni.terway import OUR_REASON
from extender.features.ips.columns import NodeIps
from extender.features.ips.condition import Conditions, is_ours, keep_ip_conditions, set_condition
from extender.features.ips.config import IpConfig
from extender.features.ips.cooldowns import Cooldowns
from extender.features.ips.failing_sandboxes import FailingSandboxes
from extender.features.ips.free_ip import FreeIp, ip_holders, may_reserve_widely
from extender.features.ips.handlers import ip_handlers
from extender.features.ips.limits import IpLimits
from extender.features.ips.metrics import IP_LIMITS, STUCK_PODS
from extender.features.ips.stuck_pods import StuckPods
from extender.features.ips.subnet_rule import SubnetCanGrow
from extender.features.permissions import SHADOW, Permission, to_evict
from extender.kube import objects
from extender.kube.client import Client
from extender.kube.resources import CILIUM_NODES, CONFIG_MAPS, EVENTS, NETWORK_CONFIGS, NODES, VOLUMES, Resource
from extender.runtime.handler import EventHandler
from extender.runtime.metrics import Sample
from extender.runtime.tasks import Job
from extender.runtime.writes import Work
from extender.scheduling import SchedulingContext
from extender.state import NO_LIMIT, Cluster, Pod

_RESCUES = ("ip.sources=auto|ip.evictStuckPods=true",), ("ip.evictStuckPods=false",)


def _source(name: str, resource: Resource, *names: str) -> Permission:
    return Permission("list watch", resource, "IP limits", names=names, when=(f"ip.sources=auto|ip.sources={name}",))


class IpsFeature(Feature):
    rules = FreeIp, SubnetCanGrow
    scorers = (FailingSandboxes,)
    permissions = (
        _source("cilium", CONFIG_MAPS, cilium.CONFIG_MAP),
        _source("cilium", CILIUM_NODES),
        _source("azure", NETWORK_CONFIGS),
        _source("events", EVENTS),
        Permission("get", NODES, "Publishing the condition", when=("ip.publish=true",), unless=(SHADOW,)),
        Permission("patch", NODES, "Publishing the condition", "status", when=("ip.publish=true",)),
        Permission("get", VOLUMES, "Stuck pods", when=_RESCUES[0], unless=_RESCUES[1]),
        to_evict("Stuck pods", *_RESCUES),
    )

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._config = cluster.config[IpConfig]
        self._ips = cluster.add(NodeIps(cluster))
        self._limits = cluster.add(IpLimits(cluster))
        self._conditions = cluster.add(Conditions(cluster))
        cluster.add(Cooldowns(cluster))

    def handlers(self) -> list[EventHandler[Any]]:
        return ip_handlers(self.cluster)

    def limits_on(self, pod: Pod) -> set[str]:
        return {"IPs"} if pod.needs_ip and (self._ips.capacity[self.cluster.nodes.present] < NO_LIMIT).any() else set()

    def may_reserve_widely(self, context: SchedulingContext, rows: Ints) -> bool:
        return may_reserve_widely(context, rows)

    def more_victims(self, pod: Pod, row: int, victims: list[Pod]) -> list[Pod]:
        return ip_holders(self.cluster, pod, row, victims) if self._config.preempt and pod.needs_ip else []

    def release_delay(self) -> float:
        return self._limits.longest_cooldown

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        publish = partial(keep_ip_conditions, self.cluster, runtime.client, runtime.writes)
        return {"ip-condition": publish} if self._config.publish else {}

    def move_strategies(self, runtime: Runtime) -> dict[str, Job]:
        return {"stuck-pods": StuckPods(self.cluster, runtime).run} if self._config.evicts_stuck_pods else {}

    def gauges(self) -> Iterator[Sample]:
        yield STUCK_PODS, (), len(self._limits.events.stuck())
        for name in self.cluster.nodes.existing():
            if (row := self.cluster.nodes.row_of.get(name)) and (strictest := self._limits.strictest(name)):
                source, limit = strictest
                yield IP_LIMITS, (name, source), int(self._ips.used[row]) if limit.is_shortage else limit.pods

    def leftovers(self, client: Client) -> Iterator[tuple[str, Work]]:
        for name, condition in () if self._config.publish else self._conditions.items():
            if is_ours(self.cluster, condition):
                yield f"the condition on {name}", partial(set_condition, self.cluster, client, name, None)

    def installations(self, nodes: list[objects.Node]) -> list[str]:
        return [one.message.partition(" ")[0] for one in self._conditions.values() if one.reason == OUR_REASON]

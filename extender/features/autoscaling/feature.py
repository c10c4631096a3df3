"""What steering an autoscaler adds to the extender."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from extender.base.jit import Mask
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.controllers.hiding import hide_in_write
from extender.features.autoscaling.controllers.ip_taints import keep_ip_taints
from extender.features.autoscaling.controllers.kept_nodes import KeptNodes
from extender.features.autoscaling.controllers.node_marks import set_ip_taint, set_kept
from extender.features.autoscaling.controllers.stand_ins import StandInController
from extender.features.autoscaling.marks import IP_TAINT, KEPT_BY, NodeMarks
from extender.features.autoscaling.metrics import MARKED_NODES
from extender.features.autoscaling.scale_down.drain_guard import UnneededNodes
from extender.features.autoscaling.scale_up.growth import growth_of
from extender.features.autoscaling.scale_up.ip_taints import awaits_untainting
from extender.features.autoscaling.scale_up.stand_ins import StandIns
from extender.features.autoscaling.scale_up.waiting import is_narrowed
from extender.features.autoscaling.signs import SIGN_CONFIG_MAPS, SIGN_LEASES, sign_handlers
from extender.features.feature import AdmissionRequest, Feature, NewPod, Runtime
from extender.features.permissions import SHADOW, Permission
from extender.kube import objects, resources
from extender.kube.client import Client
from extender.kube.objects import Json
from extender.kube.pods import pod_deletion, pod_reason
from extender.runtime.handler import EventHandler
from extender.runtime.tasks import Job, keep_all_running, run_while
from extender.runtime.writes import Work
from extender.scheduling import SchedulingContext
from extender.state import SAMPLED_SUFFIX, Cluster, Pod, PolicyUnit, Reservation
from extender.state.pods.pods import STEERED, UNSCHEDULABLE

_OFF = ("autoscaling.enabled=false",)
_SIGNS = "Detecting an autoscaler"


class AutoscalingFeature(Feature):
    scorers = (UnneededNodes,)
    permissions = (
        Permission("list watch", resources.CONFIG_MAPS, _SIGNS, names=SIGN_CONFIG_MAPS, unless=_OFF),
        Permission("list watch", resources.LEASES, _SIGNS, names=SIGN_LEASES, unless=_OFF),
        Permission("list watch", resources.NODE_POOLS, _SIGNS, unless=_OFF),
        Permission("list watch", resources.EVENTS, _SIGNS, when=("autoscaling.enabled=auto",)),
        Permission("create delete", resources.PODS, "Stand-ins", unless=_OFF, is_namespaced=True),
        Permission("list watch", resources.EVENTS, "Stand-ins", unless=(*_OFF, SHADOW), is_namespaced=True),
        Permission("get", resources.VOLUMES, "Stand-ins", unless=_OFF),
        Permission("patch", resources.PODS, "Stand-ins, and hiding pods", "status", unless=_OFF),
        Permission("get patch", resources.NODES, "Tainting and keeping nodes", unless=_OFF),
        Permission(
            "list watch", resources.DAEMON_SETS, "Lifting the taint; without it, no node is tainted", unless=_OFF
        ),
        Permission("list watch", resources.NODE_CLAIMS, "Letting a drifted node go", unless=_OFF),
    )

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._config = cluster.config[AutoscalingConfig]
        self._autoscalers = cluster.add(Autoscalers(self._config))
        self._stand_ins = cluster.add(StandIns(self._config.namespace))
        self._marks = cluster.add(NodeMarks(cluster))
        self._controller: StandInController | None = None  # while we lead and steer
        cluster.advanced.subscribe(self._autoscalers.advance)
        cluster.bound_counted.subscribe(self._autoscalers.count)
        cluster.pending_counted.subscribe(self._stand_ins.count)

    def handlers(self) -> list[EventHandler[Any]]:
        return sign_handlers(self.cluster)

    def asks_for_nodes(self) -> bool:
        return self._autoscalers.are_steered

    def may_grow(self, pod: Pod, unit: PolicyUnit | None) -> bool:
        has_declined = unit is not None and unit.unit_id in self._autoscalers.will_not_grow.get(pod.uid, ())
        return not (self._autoscalers.are_ruled_out or has_declined)

    def is_about_to_open(self, context: SchedulingContext, members: Mask) -> bool:
        return self.asks_for_nodes() and awaits_untainting(context, members)

    def unit_statuses(self) -> dict[PolicyUnit, dict[str, Any]]:
        return {
            one.unit: {"growth": {"standIns": one.stand_ins, "since": objects.timestamp(one.since), "next": one.next}}
            for one in growth_of(self.cluster, (stand_in for _, stand_in in self._stand_ins))
            if one.unit
        }

    def mutate_pod(self, new: NewPod) -> None:
        if self.asks_for_nodes() and self._config.ip_taint and not new.pod.needs_ip:
            new.tolerated.append(IP_TAINT)
        if self.asks_for_nodes() and new.is_ours and is_narrowed(self.cluster, new.pod):
            new.annotations[STEERED] = "true"

    def mutate_status(self, request: AdmissionRequest) -> list[Json]:
        return hide_in_write(self.cluster, request) if self.asks_for_nodes() else []

    async def pre_bind(self, reservation: Reservation) -> None:
        if self._controller:
            await self._controller.make_way(reservation)

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        steer = partial(run_while, self.asks_for_nodes, partial(self._steer, runtime))
        return {"autoscaling": steer} if self._config.enabled else {}

    async def _steer(self, runtime: Runtime) -> None:
        cluster, client, writes = self.cluster, runtime.client, runtime.writes.another()  # it must delay no retry
        self._controller = StandInController(cluster, client, writes, runtime.events)
        jobs: dict[str, Job] = {"autoscaling-writes": writes.run, "stand-ins": self._controller.run}
        if self._config.ip_taint:
            jobs["ip-taints"] = partial(keep_ip_taints, cluster, client, writes)
        if self._config.keep_nodes:
            jobs["kept-nodes"] = KeptNodes(cluster, client, writes).run
        try:
            await keep_all_running(jobs)
        finally:
            self._controller = None
            self._autoscalers.will_not_grow.clear()
            self._marks.unneeded[:] = False
            MARKED_NODES.clear()

    def leftovers(self, client: Client) -> Iterator[tuple[str, Work]]:
        cluster, is_on = self.cluster, self._autoscalers.may_be_steered
        for pod, stand_in in () if is_on else self._stand_ins:
            if stand_in.note.installation == cluster.config.installation:
                yield f"the stand-in {pod.key}", pod_deletion(pod.namespace, pod.name)
        for pod in () if is_on else cluster.pending.values():
            if pod.is_hidden and pod.scheduler in cluster.schedulers:
                yield f"the hiding of {pod.key}", pod_reason(pod, pod.version, UNSCHEDULABLE)
        for name in () if is_on and self._config.ip_taint else cluster.nodes.named(self._marks.tainted):
            yield f"the taint on {name}", partial(set_ip_taint, cluster, client, name, lambda _: False)
        for name in () if is_on and self._config.keep_nodes else cluster.nodes.named(self._marks.kept):
            yield f"the annotations on {name}", partial(set_kept, cluster, client, name, lambda _: False)

    def installations(self, nodes: list[objects.Node]) -> Iterator[str]:
        yield from (stand_in.note.installation for _, stand_in in self._stand_ins)
        hidden = (pod for pod in self.cluster.pending.values() if pod.is_hidden)
        yield from (pod.scheduler.removesuffix(SAMPLED_SUFFIX) for pod in hidden)
        for node in nodes:
            yield node.metadata.annotations.get(KEPT_BY, "")
            yield from (taint.value for taint in node.spec.taints if taint.key == IP_TAINT.key)

"""Which nodes are tainted for lack of IPs, so that an autoscaler sees it too, and who may pass all the same."""

from collections.abc import Hashable, Iterable, Mapping

import msgspec
import numpy as np
from cachetools import LRUCache

from extender.base.jit import Mask
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.marks import IP_TAINT, NodeMarks, past_ip_taint
from extender.features.autoscaling.scale_up.stand_ins import SCHEDULER
from extender.features.ips.columns import NodeIps
from extender.features.ips.limits import IpLimits
from extender.kube.objects import DaemonSet, PodSpec
from extender.scheduling import SchedulingContext, fit
from extender.state import ZONE_LABEL, Cluster, Nodes, Pod, Workload
from extender.state.units.policy import requested_by

_UNTAINT_SECONDS = 10
_FRESH_SECONDS = 1800
_LIFT_SECONDS, _LIFT_EVERY = 30, 600  # for a DaemonSet, which may be unable to make its pod at all
_POD_GENERATION, _SET_GENERATION = "pod-template-generation", "deprecated.daemonset.template.generation"


def is_barred(spec: PodSpec) -> bool:
    return not any(toleration.tolerates(IP_TAINT) for toleration in spec.tolerations)


def must_pass(cluster: Cluster, pod: Pod) -> bool:
    """Whether a pending pod is due a toleration: it needs no IP, has no other node, or could get an IP there."""
    if not is_barred(pod.spec) or pod.terminating or pod.scheduler == SCHEDULER:
        return False
    if pod.needs_ip and not pod.is_daemon:
        return _is_not_meant(cluster, pod) or _could_preempt(cluster, pod)
    return bool((cluster[NodeMarks].tainted & _admitting(cluster.nodes, pod.spec)).any())


def _admitting(nodes: Nodes, spec: PodSpec) -> Mask:
    """By selectors and taints, were it not for ours."""
    return ~fit.unselected(nodes, spec) & ~fit.barred(nodes, past_ip_taint(spec))


def need_of(cluster: Cluster, pod: Pod) -> Hashable | None:
    """The same for waiting pods of ours that seem to fit the same nodes. None if no taint would get it a node."""
    spec, is_ours = pod.spec, pod.scheduler in cluster.schedulers or pod.scheduler == SCHEDULER
    # Autoscalers see a hidden pod only through its stand-in, which keeps to one unit.
    if not (is_ours and pod.is_unschedulable and pod.needs_ip) or pod.terminating or pod.is_daemon:
        return None
    return id(pod.resources), spec.reach


def _seeming_to_fit(nodes: Nodes, pod: Pod) -> Mask:
    seeming = _admitting(nodes, pod.spec) & is_barred(pod.spec)
    for resource, amount in pod.resources.requests.items():
        if amount:
            has_room = nodes.allocatable[resource] - nodes.requested[resource] >= amount
            seeming &= has_room | (nodes.allocatable[resource] == 0) if resource == "pods" else has_room
    return seeming


def _is_not_meant(cluster: Cluster, pod: Pod) -> bool:
    """Whether it waits beside a node that only another namespace's failures have closed."""
    nodes, marks, ips = cluster.nodes, cluster[NodeMarks], cluster[NodeIps]
    others = marks.tainted & (ips.capacity < cluster[IpLimits].capacity_for(pod.namespace))
    return bool(pod.unscheduled_reason and others.any() and (others & _seeming_to_fit(nodes, pod)).any())


def _could_preempt(cluster: Cluster, pod: Pod) -> bool:
    nodes, marks, ips = cluster.nodes, cluster[NodeMarks], cluster[NodeIps]
    if pod.spec.preemption_policy == "Never" or not pod.unscheduled_reason or pod.nominated_node:
        return False
    worth_a_look = marks.tainted & ~ips.shortage & (nodes.lowest_priority < pod.priority)
    if not worth_a_look.any():
        return False
    worth_a_look &= _admitting(nodes, pod.spec)
    for row in np.flatnonzero(worth_a_look).tolist():
        victims = [other for other in nodes.details[row].pods if other.priority < pod.priority]
        asked = pod.resources.requests
        lacking = {name: asked[name] - nodes.allocatable[name][row] + nodes.requested[name][row] for name in asked}
        is_enough = all(requested_by(victims, name) >= lacking[name] for name in lacking)
        if max(lacking.values()) > 0 and is_enough and any(victim.needs_ip for victim in victims):
            return True
    return False


def awaits_untainting(context: SchedulingContext, members: Mask) -> bool:
    """Whether only our own IP taint, which is about to be lifted, keeps a node of the unit off the offer."""
    marks, ips, pod = context.cluster[NodeMarks], context.cluster[NodeIps], context.pod
    if context.history is None or context.now > pod.created + _UNTAINT_SECONDS:
        return False
    freed = marks.tainted & members & ~ips.exhausted()
    if not (freed.any() and pod.pending):
        return False
    tolerant = msgspec.structs.replace(pod, pending=pod.pending._replace(spec=past_ip_taint(pod.spec)))
    return bool(freed[fit.feasible_rows(context.cluster, tolerant)].any())


class IpTaints:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._nodes, self._ips, self._marks = cluster.nodes, cluster[NodeIps], cluster[NodeMarks]
        self._exhausted_since: dict[str, float] = {}
        self._lifted_at: LRUCache[tuple[object, ...], float] = LRUCache(50_000)

    def wanted(
        self, daemon_sets: Mapping[str, DaemonSet], now: float, pending: Iterable[Pod] | None = None
    ) -> set[str]:
        """Of the pending pods, one for each `need_of` is enough."""
        nodes, delay = self._nodes, self._cluster.config[AutoscalingConfig].ip_taint_after
        exhausted = self._ips.exhausted() & nodes.present & ~nodes.virtual
        rows = np.flatnonzero(exhausted).tolist()
        self._exhausted_since = {nodes.names[row]: self._exhausted_since.get(nodes.names[row], now) for row in rows}
        if rows and self._cluster[Autoscalers].are_detected:
            exhausted &= self._misleading(self._cluster.pending.values() if pending is None else pending)
        for daemon_set in daemon_sets.values() if exhausted.any() else ():
            exhausted &= ~self._awaited_by(daemon_set, exhausted, now)
        is_late = nodes.mask_of(name for name, since in self._exhausted_since.items() if now >= since + delay)
        due = np.flatnonzero(exhausted & (self._marks.tainted | is_late)).tolist()
        barren = set(filter(self._is_barren, due))
        return {nodes.names[row] for row in (set(due) - barren) | self._worth_replacing(barren, now)}

    def _misleading(self, pending: Iterable[Pod]) -> Mask:
        """The nodes on which an autoscaler would take a waiting pod of ours to fit."""
        found = np.zeros(self._nodes.capacity, np.bool_)
        for need, pod in {need_of(self._cluster, pod): pod for pod in pending}.items():
            if need:
                found |= _seeming_to_fit(self._nodes, pod)
        return found

    def _is_barren(self, row: int) -> bool:
        """Out of IPs without serving a pod: its subnet is empty. Left untainted, it stops further purchases."""
        needing = [pod for pod in self._nodes.details[row].pods if pod.needs_ip]
        if self._ips.shortage[row]:
            return not any(pod.has_ip and not pod.is_tied_to_its_node for pod in needing)
        return bool(self._ips.capacity[row] <= sum(pod.is_tied_to_its_node for pod in needing))

    def _worth_replacing(self, barren: set[int], now: float) -> set[int]:
        """The oldest of each zone, once it is not fresh: the fault may be its own, or may have passed."""
        details, created = self._nodes.details, self._nodes.created
        newest_first = sorted(barren, key=lambda row: (-created[row], row))
        oldest = {details[row].labels.get(ZONE_LABEL): row for row in newest_first}
        return {row for row in oldest.values() if now > created[row] + _FRESH_SECONDS}

    def _awaited_by(self, daemon_set: DaemonSet, exhausted: Mask, now: float) -> Mask:
        """The controller makes no pod for a node whose taint its template does not tolerate, so the taint is lifted."""
        nodes, spec = self._nodes, daemon_set.spec.template.spec
        lacking = exhausted & is_barred(spec) & _admitting(nodes, spec)
        if not lacking.any():
            return lacking
        generation, outdated = daemon_set.metadata.annotations.get(_SET_GENERATION), set[int]()
        workload = Workload(daemon_set.namespace, "DaemonSet", daemon_set.metadata.name)
        for pod in self._cluster.replicas.get(workload, ()):
            if not pod.node:
                lacking &= fit.unselected(nodes, pod.spec)
            elif pod.labels.get(_POD_GENERATION) == generation:
                if lacking[pod.row]:  # the lift has served, so the pod's next replacement need not wait for another
                    self._lifted_at.pop((pod.node, daemon_set.key, generation, False), None)
                lacking[pod.row] = False
            else:
                outdated.add(pod.row)
        for row in np.flatnonzero(lacking).tolist():
            occasion = nodes.names[row], daemon_set.key, generation, row in outdated
            if now > self._lifted_at.get(occasion, -np.inf) + _LIFT_EVERY:
                self._lifted_at[occasion] = now
            lacking[row] = now < self._lifted_at[occasion] + _LIFT_SECONDS
        return lacking

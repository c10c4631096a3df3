"""A model of Cluster Autoscaler and Karpenter. Like them, it knows kube-scheduler's filters and none of our rules."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from extender.base.jit import Mask
from extender.kube import objects
from extender.moves.opt_outs import is_kept_by_its_user
from extender.scheduling import Placement, Terms, WhatIf
from extender.state import RESOURCES, Cluster, Pod

_BY_REQUESTS = Terms(our_rules=False)
DRAINED_BELOW = 0.5  # of a node's CPU and memory, by requests


class ScaleUp(NamedTuple):
    added: list[objects.Node]
    declined: list[Pod]


def must_stay(node: objects.Node) -> bool:
    """However empty it is."""
    roles = (f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd"))
    return is_kept_by_its_user(node) or not node.metadata.labels.keys().isdisjoint(roles)


def _fits(plan: WhatIf, pod: Pod, among: Mask | None = None) -> bool:
    if isinstance(placement := plan.place(pod, _BY_REQUESTS, among=among), Placement):
        plan.make(placement)
    return isinstance(placement, Placement)


class Autoscaler:
    def __init__(self, cluster: Cluster, unneeded_for: float) -> None:
        self._cluster = cluster
        self._unneeded_for = unneeded_for
        self._unneeded_since: dict[str, float] = {}
        self._awaited: set[str] = set()  # the nodes that it expects waiting pods to take

    def scale_up(
        self, pods: Iterable[Pod], upcoming: list[objects.Node], groups: list[list[objects.Node]], now: float
    ) -> ScaleUp:
        """Each group lists the nodes that it could still add. The first group that can take a pod grows."""
        cluster, plan, result = self._cluster, WhatIf(self._cluster, now), ScaleUp([], [])
        hopeless = set[int]()  # replicas share a spec
        for node in upcoming:
            cluster.set_node(node, now)
        for pod in (one for one in pods if one.is_unschedulable and not one.nominated_node):
            is_placed = id(pod.spec) not in hopeless and _fits(plan, pod)
            for group in () if is_placed or id(pod.spec) in hopeless else filter(None, groups):
                cluster.set_node(group[0], now)
                if is_placed := _fits(plan, pod):
                    result.added.append(group.pop(0))
                    break
                cluster.remove_node(group[0].metadata.name, now)
            if not is_placed:
                result.declined.append(pod)
                hopeless.add(id(pod.spec))
        self._awaited = {cluster.nodes.names[trial.rows[0]] for trial in plan.trials}
        for node in (*upcoming, *result.added):
            cluster.remove_node(node.metadata.name, now)
        return result

    def scale_down(self, removable: Iterable[str], replacement: Callable[[Pod], Pod], now: float) -> list[str]:
        """The nodes whose pods have seemed to fit elsewhere for long enough."""
        nodes, plan, unneeded = self._cluster.nodes, WhatIf(self._cluster, now), list[str]()
        for name in sorted(removable, key=lambda name: nodes.reschedulable[nodes.row_of[name]]):
            row = nodes.row_of[name]
            is_busy = any(nodes.requested[one][row] > DRAINED_BELOW * nodes.allocatable[one][row] for one in RESOURCES)
            if is_busy or name in self._awaited or plan.receives(row):
                continue
            reschedulable = [pod for pod in nodes.details[row].pods if pod.is_reschedulable]
            reschedulable.sort(key=lambda pod: pod.name)
            tried, staying = plan.branch(), ~nodes.mask_of([name, *unneeded])
            tried.leaving += reschedulable
            if all(pod.workload and _fits(tried, replacement(pod), staying) for pod in reschedulable):
                plan = tried
                unneeded.append(name)
        self._unneeded_since = {name: self._unneeded_since.get(name, now) for name in unneeded}
        return [name for name, since in self._unneeded_since.items() if now >= since + self._unneeded_for]

"""PodTopologySpread: the pod's ScheduleAnyway constraints, or if it has no constraints, the profile's."""

import math
from typing import Self

import msgspec
import numpy as np

from extender.base.jit import Floats, Ints, Mask, kernel, unsigned
from extender.kube.objects import LabelSelector, SpreadConstraint
from extender.kube.selectors import requirements_of
from extender.scheduling import fit
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import ScorePlugin
from extender.state import HOSTNAME_LABEL, ZONE_LABEL, UsageConfig
from extender.state.pods.pods import REPLICATING_KINDS

_SOFT = "ScheduleAnyway"
_SYSTEM_DEFAULTS = SpreadConstraint(_SOFT, HOSTNAME_LABEL, 3), SpreadConstraint(_SOFT, ZONE_LABEL, 5)


@kernel
def _add(rows: Ints, domains: Ints, pods: Ints, is_by_node: bool, max_skew: int, crowding: Floats) -> None:
    """Domain 0 stands for the nodes without the label."""
    size = 0 if is_by_node else domains.max() + 1
    in_domain, is_offered = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    if not is_by_node:
        for every in range(len(pods)):
            if pods[every]:
                in_domain[domains[every]] += pods[every]
        for offered in rows:
            is_offered[unsigned(domains[unsigned(offered)])] = True
    offered_domains = len(rows) if is_by_node else is_offered.sum()
    weight = math.log(offered_domains + 2)
    for index in range(len(rows)):
        row = unsigned(rows[index])
        if domains[row]:
            count = pods[row] if is_by_node else in_domain[unsigned(domains[row])]
            crowding[index] += count * weight + (max_skew - 1)


@kernel
def _normalized(crowding: Floats) -> Ints:
    least, most = int(crowding.min() + 0.5), int(crowding.max() + 0.5)
    scores = np.empty(len(crowding), np.int64)
    for index in range(len(crowding)):
        scores[index] = int(100 * (most + least - int(crowding[index] + 0.5)) / most) if most else 100
    return scores


def _selected(context: SchedulingContext, selector: LabelSelector | None) -> Ints:
    """kube-scheduler counts no pod for an empty selector."""
    if not (requirements := selector and requirements_of(selector)):
        return context.by_row(())
    return context.pods_by_row([context.pod.namespace], requirements, with_terminating=False)


def _selected_by_default(context: SchedulingContext) -> Ints | None:
    """An owner's selector matches its own pods, so we need not read it. Other pods go by their Services."""
    pod = context.pod
    if pod.peers and pod.peers.workload.kind in REPLICATING_KINDS:
        return context.peers_by_row()
    labels = context.cluster.services.selector_for(pod.namespace, pod.labels)
    return _selected(context, LabelSelector(labels)) if labels else None


class PodTopologySpread(ScorePlugin, frozen=True):
    name = "spread"
    plugin = "PodTopologySpread"

    constraints: list[tuple[SpreadConstraint, Ints]]  # each with the pods that it selects, by row
    are_own: bool
    are_the_systems: bool  # then a node that lacks one of the labels is still scored

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        pod, args = context.pod, context.profile.args
        if own := pod.spec.topology_spread_constraints:
            soft = [one for one in own if one.when_unsatisfiable == _SOFT]
            return (
                cls([(one, _selected(context, one.selector_for(pod.labels))) for one in soft], True, False)
                if soft
                else None
            )
        are_the_systems = args.defaulting_type == "System" and not args.default_constraints
        defaults = _SYSTEM_DEFAULTS if are_the_systems else args.default_constraints
        soft = [one for one in defaults if one.when_unsatisfiable == _SOFT]
        if not soft or (pods := _selected_by_default(context)) is None:
            return None
        return cls([(one, pods) for one in soft], False, are_the_systems)

    @property
    def is_preference(self) -> bool:
        return self.are_own

    def _counted(self, context: SchedulingContext, one: SpreadConstraint, pods: Ints) -> Ints:
        nodes, spec = context.cluster.nodes, context.pod.spec
        if one.node_affinity_policy == "Honor" and (spec.node_selector or spec.affinity.node_affinity.required):
            pods = pods * ~fit.unselected(nodes, spec)
        return pods * ~fit.barred(nodes, spec) if one.node_taints_policy == "Honor" else pods

    def normalized(self, context: SchedulingContext, rows: Ints) -> Ints:
        if self.are_the_systems:
            return self._among(context, rows, None)
        labels, scores = context.cluster.nodes.labels, np.zeros(len(rows), np.int64)
        labelled = np.all([labels.codes(one.topology_key) > 0 for one, _ in self.constraints], axis=0)
        if (is_scored := labelled.take(rows)).any():
            scores[is_scored] = self._among(context, rows[is_scored], labelled)
        return scores

    def _among(self, context: SchedulingContext, rows: Ints, labelled: Mask | None) -> Ints:
        crowding = np.zeros(len(rows))
        for one, pods in self.constraints:
            if not (is_by_node := one.topology_key == HOSTNAME_LABEL):
                pods = self._counted(context, one, pods if labelled is None else pods * labelled)
            domains = context.cluster.nodes.labels.codes(one.topology_key)
            _add(rows, domains, pods, is_by_node, min(max(one.max_skew, 1), 2**31), crowding)
        return _normalized(crowding)


class SpreadUnlessPacked(PodTopologySpread, frozen=True):
    """With `pack`, the system's defaults keep zones even, but open no node to keep replicas apart."""

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        spread = super().prepare(context)
        if spread and spread.are_the_systems and context.cluster.config[UsageConfig].strategy == "pack":
            return msgspec.structs.replace(spread, constraints=spread.constraints[1:])
        return spread

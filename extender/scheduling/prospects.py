"""Whether a unit that has no room for a pod could come to have some."""

import re

import numpy as np

from extender.base.jit import Mask
from extender.kube.objects import Toleration
from extender.scheduling import fit
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Profile
from extender.state import HOSTNAME_LABEL, ZONE_LABEL, Cluster, Nodes, Pod, PolicyUnit
from extender.state.units.selectors import rules_out

# The taints of a node that is starting, unwell or being drained. They say nothing of whom its pool is for.
_PASSING_TAINT = re.compile(
    r"node\.(cloudprovider\.)?kubernetes\.io/|karpenter\.sh/|cluster-?autoscaler|not-ready", re.IGNORECASE
)


def _passing_tolerations(nodes: Nodes) -> tuple[Toleration, ...]:
    keys = (taint.partition(" ")[2] for taint in nodes.taints.values)
    return tuple(Toleration(key, "Exists") for key in keys if _PASSING_TAINT.search(key))


def _fit_once_empty(context: SchedulingContext) -> Mask:
    nodes, spec = context.cluster.nodes, context.pod.spec
    barred = nodes.untolerated(spec.tolerations + _passing_tolerations(nodes), "NoSchedule", "NoExecute")
    fitting = ~barred & ~fit.unselected(nodes, spec)
    for resource, amount in context.pod.resources.requests.items():
        if resource != "pods" and not fit.is_delegated(context.cluster, resource):
            fitting &= nodes.allocatable[resource] >= amount
    # The offer shows to which domains its spread and its volumes confine it.
    keys = {one.topology_key for one in spec.hard_spread} | ({ZONE_LABEL} if spec.pvc_names else set())
    for key in keys - {HOSTNAME_LABEL}:
        if (on_offer := nodes.labels.sharing(key, context.rows)).any():
            fitting &= on_offer
    return fitting


def could_take(context: SchedulingContext, unit: PolicyUnit, members: Mask) -> bool:
    """On one of its nodes, once others have left, or on a new one."""
    cluster, members = context.cluster, members & context.cluster.nodes.present
    if rules_out(context.pod.spec, unit.spec):
        return False
    if unit.spec.is_virtual or not may_grow(context.cluster, context.pod, unit):
        return bool(np.any(members & _fit_once_empty(context)))
    # An autoscaler that we do not steer adds no node for a pod that seems to fit elsewhere, so what is there decides.
    is_steered = any(one.asks_for_nodes() for one in cluster[Profile].plugins)
    return is_steered or not members.any() or bool(np.any(members & _fit_once_empty(context)))


def may_grow(cluster: Cluster, pod: Pod, unit: PolicyUnit | None) -> bool:
    return all(one.may_grow(pod, unit) for one in cluster[Profile].plugins)

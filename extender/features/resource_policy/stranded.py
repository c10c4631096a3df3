"""Pending pods that a new one would do better than, as the units in their affinity are not their policy's."""

import numpy as np
from msgspec.structs import replace

from extender.base.jit import Ints
from extender.kube import objects
from extender.moves.gate import HARMLESS_OWNERS
from extender.moves.opt_outs import has_opted_out
from extender.scheduling import SchedulingContext, evaluate, fit, unit_affinity
from extender.scheduling.prospects import may_grow
from extender.state import IGNORE_LABEL, Cluster, Pod

_SETTLED_AFTER = 5  # seconds, for the replica that serves the webhook to hear of the edit too


def is_outdated(cluster: Cluster, pod: Pod) -> bool:
    if pod.scheduler not in cluster.schedulers or pod.terminating or not pod.pending:
        return False
    if pod.labels.get(IGNORE_LABEL) == "true":  # the webhook would leave its replacement as it is
        return False
    may_differ = pod.pending.unit_affinity or pod.spec.hard_spread
    return bool(may_differ) and unit_affinity.due(cluster, pod) != unit_affinity.given(pod)


def _passing(cluster: Cluster, pod: Pod, now: float) -> Ints:
    """Once its timed waits are over."""
    context = SchedulingContext(cluster, replace(pod, created=0), fit.feasible_rows(cluster, pod), now)
    return evaluate(context).ranking.rows


def _awaits_growth(cluster: Cluster, pod: Pod) -> bool:
    policy = cluster.policies.governing(pod)
    units = policy.units if policy and pod.is_hidden else ()
    return any(not unit.spec.is_virtual and may_grow(cluster, pod, unit) for unit in units)


def is_stranded(cluster: Cluster, pod: Pod, now: float) -> bool:
    """For a pod that is outdated."""
    is_refused = pod.is_unschedulable or pod.is_hidden
    if not is_refused or pod.uid in cluster.reservations.open or now < pod.created + _SETTLED_AFTER:
        return False
    due = unit_affinity.due(cluster, pod)
    passing, then_passing = (_passing(cluster, one, now) for one in (pod, unit_affinity.noted(pod, due)))
    if fit.not_evaluated(cluster, pod.namespace, pod.spec):  # kube-scheduler has refused those that seem to pass
        if len(np.setdiff1d(then_passing, passing)):
            return True
    elif len(passing) or len(then_passing):
        return not len(passing)
    may_gain_a_node = may_grow(cluster, pod, None) and not _awaits_growth(cluster, pod)
    return may_gain_a_node and due.reaches_beyond(unit_affinity.given(pod))


def objection(pod: Pod, source: objects.Pod, now: float) -> str | None:
    """It has never run, so nothing is lost with it but its owner's patience."""
    if pod.workload is None or not any(owner.controller for owner in source.metadata.owner_references):
        return "no controller would replace it"
    if pod.workload.kind not in HARMLESS_OWNERS:
        return f"its {pod.workload.kind} may count that as a failure"
    return "it has opted out of eviction" if has_opted_out(source, now) else None

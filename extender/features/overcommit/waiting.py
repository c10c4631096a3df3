"""Services that lack only what Batch pods hold on some node, such as an IP or a pod slot.

kube-scheduler preempts only for what its own filters miss, and only for a pod that may preempt and outranks its
victims. This is for the others, and for those that another scheduler has bound to a node with no IP.
"""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from extender.base.jit import Ints
from extender.features.ips.columns import NodeIps
from extender.features.ips.limits import IpLimits
from extender.features.overcommit.shortage import Shortage, Victims, least_loss
from extender.moves.recent import Moves
from extender.scheduling import Evaluation, SchedulingContext, evaluate, fit
from extender.scheduling.rejections import Rejections
from extender.state import LIKELY, STAND_IN, Cluster, Pod, Reservation, Stage
from extender.state.nodes.columns import ByResource

_PATIENCE = 3  # seconds, in which kube-scheduler preempts if it can
_HELD_FOR = 120
_MOST_NODES = 100  # that are looked at for one pod


def _in_the_way(cluster: Cluster, pod: Pod, row: int, victims: Victims) -> tuple[list[Pod], list[Pod]] | None:
    """The pods that are going anyway, and those that must go too. None if that would not do."""
    nodes, ips, there = cluster.nodes, cluster[NodeIps], cluster.nodes.details[row].pods
    lacking = Counter({"IPs": ips.used[row] + cluster.reservations.held.ips[row, LIKELY] + 1 - ips.capacity[row]})
    lacking["IPs"] *= pod.needs_ip
    for name, amount in pod.resources.requests.items():
        if amount and (name != "pods" or nodes.allocatable[name][row]):
            lacking[name] = nodes.requested[name][row] + amount - nodes.allocatable[name][row]
    for other in (one for one in cluster.reservations.open.values() if one.rows[0] == row):
        lacking.update({name: amount for name, amount in other.pod.resources.requests.items() if name in lacking})
    going, chosen = [one for one in there if victims.is_going(one)], []
    for one in (*going, *sorted((one for one in there if one.is_batch and victims.may_go(one)), key=least_loss)):
        if (held := Counter(one.resources.requests | {"IPs": int(one.needs_ip)})) & lacking:
            chosen += [one] * (one not in going)
            lacking.subtract(held)
    return None if +lacking else (going, chosen)


class HeldByBatch:
    """By row, what Batch pods request."""

    def __init__(self, cluster: Cluster) -> None:
        self.requested = ByResource(cluster.rows.capacity)
        cluster.rows.keep(self)
        cluster.bound_counted.subscribe(self._count)

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.is_batch:
            self.requested.add(pod.row, pod.resources.requests, sign)


def _hopeful_rows(cluster: Cluster, pod: Pod) -> Ints:
    """Those with a Batch pod, which kube-scheduler would offer if they had none."""
    nodes, held = cluster.nodes, cluster[HeldByBatch].requested
    hopeful = nodes.present & (held["pods"] > 0)
    for reason, refused in fit.objections(cluster, pod):
        if (name := reason.removeprefix(fit.INSUFFICIENT)) != reason:
            refused &= nodes.allocatable[name] - nodes.requested[name] + held[name] < pod.resources.requests[name]
        hopeful &= ~refused
    return np.flatnonzero(hopeful)


def _for_pending(cluster: Cluster, pod: Pod, reach: Ints, victims: Victims, now: float) -> Shortage | None:
    def supposing(gone: dict[int, list[Pod]]) -> Evaluation:
        rows = np.fromiter(gone, np.int64)
        return evaluate(SchedulingContext(cluster, pod, rows, now, limits_only=True, victims=list(gone.values())))

    if not len(hopeful := np.intersect1d(_hopeful_rows(cluster, pod), reach)):
        return None
    found = ((row, _in_the_way(cluster, pod, row, victims)) for row in hopeful[:_MOST_NODES].tolist())
    options = {row: option for row, option in found if option}
    fitting = np.intersect1d(fit.feasible_rows(cluster, pod), reach)
    unharmed: dict[int, list[Pod]] = {row: [] for row in fitting.tolist()}
    unharmed |= {row: going for row, (going, chosen) in options.items() if not chosen}
    if not options or (unharmed and not supposing(unharmed).is_rejected):  # room is on its way, as when an IP cools
        return None
    evaluation = supposing({row: going + chosen for row, (going, chosen) in options.items()})
    if evaluation.is_rejected:
        return None
    row = min(evaluation.ranking.rows.tolist(), key=lambda row: len(options[row][1]))
    (going, chosen), unit, until = options[row], evaluation.choice.unit, now + _HELD_FOR
    hold = Reservation(pod, np.array([row]), unit, evaluation.context.load, now, Stage.NOMINATED, until)
    hold.victims = frozenset(one.uid for one in going + chosen)
    return Shortage(chosen, f"a service needs its room on {cluster.nodes.names[row]}", pod, hold)


def _for_stuck(cluster: Cluster, pod: Pod, victims: Victims) -> Shortage | None:
    holders = [one for one in cluster.nodes.details[pod.row].pods if one.is_batch and one.needs_ip and one.has_ip]
    if any(map(victims.is_going, holders)) or not (able := list(filter(victims.may_go, holders))):
        return None
    return Shortage([min(able, key=least_loss)], f"a service needs its IP on {pod.node}", pod)


class WaitingServices(NamedTuple):
    cluster: Cluster
    schedulers: Container[str]
    rejections: Rejections

    def _is_given_up_on(self, pod: Pod, now: float) -> bool:
        if not (pod.pending and (pod.is_unschedulable or pod.is_hidden)) or pod.terminating or pod.is_in_a_group:
            return False
        is_ours = pod.scheduler in self.schedulers and STAND_IN not in pod.labels
        has_room_coming = pod.nominated_node or pod.uid in self.cluster.reservations.open
        return is_ours and not has_room_coming and now >= pod.pending.unscheduled_since + _PATIENCE

    def _within_reach(self, pod: Pod) -> Ints:
        """Where we cannot evaluate a constraint, such as a volume's, only kube-scheduler's last offer is sure."""
        if not fit.not_evaluated(self.cluster, pod.namespace, pod.spec):
            return np.flatnonzero(self.cluster.nodes.present)
        rejection = self.rejections.by_uid.get(pod.uid)
        return self.rejections.feasible_of(rejection) if rejection else np.empty(0, np.int64)

    def shortages(self, helped: Container[str], victims: Victims, now: float) -> Iterator[Shortage | None]:
        """One for each service that waits; None where no Batch pod is the cause."""
        cluster, hopeless = self.cluster, set[object]()
        for pod in cluster[IpLimits].events.stuck():
            is_moved = pod.workload and any(one.uid == pod.uid for one in cluster[Moves].recent.get(pod.workload, ()))
            if not (pod.is_batch or pod.terminating or is_moved or pod.uid in helped):
                yield _for_stuck(cluster, pod, victims)
        services = (pod for pod in cluster.pending.values() if not (pod.is_batch or pod.uid in helped))
        for pod in sorted(services, key=lambda one: -one.priority):
            alike = pod.namespace, pod.workload, id(pod.labels), id(pod.resources), pod.spec.reach
            kind, shortage = (*alike, *pod.spec.pvc_names), None
            if kind not in hopeless and cluster.pending.get(pod.uid) is pod and self._is_given_up_on(pod, now):
                shortage = _for_pending(cluster, pod, self._within_reach(pod), victims, now)
                hopeless.update([kind] * (shortage is None))
            yield shortage

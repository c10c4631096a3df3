"""Asks the placement code where a pod's replacement would go, with the moves already planned counted."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import msgspec
import numpy as np

from extender.cluster.claims import Claim
from extender.cluster.moves import Move
from extender.cluster.pods import Pod
from extender.cluster.state import Cluster
from extender.placement import fit, ranking
from extender.placement.case import Case
from extender.placement.decision import decide
from extender.placement.verdict import Verdict
from extender.rebalance.candidate import Candidate, Plan


@contextmanager
def _seat_given_up(cluster: Cluster, pod: Pod) -> Iterator[None]:
    """The replacement arrives while the pod is terminating, so the seat is free only where those do not count."""
    seat = cluster.policies.seats.get(pod)
    frees = seat is not None and seat.policy.spec.ignore_terminating_pod
    if seat and frees:
        seat.policy.count_member(seat.position, pod, -1)
    try:
        yield
    finally:
        if seat and frees:
            seat.policy.count_member(seat.position, pod, 1)


@contextmanager
def _room_held(cluster: Cluster, plan: Plan, now: float) -> Iterator[None]:
    """A trial claim, gone before any request can see it."""
    demand, row = plan.replacement.demand, cluster.nodes.row_of.get(plan.destination, 0)
    cpu, memory = map(max, demand.estimate, plan.candidate.load)
    pod = msgspec.structs.replace(plan.replacement, demand=replace(demand, estimate=(cpu, memory)))
    cluster.claims.put(Claim(pod, np.array([row]), plan.seat, now))
    for resource, amount in demand.requests.items():
        cluster.nodes.requested[resource][row] += amount
    try:
        yield
    finally:
        cluster.claims.release(pod.uid)
        for resource, amount in demand.requests.items():
            cluster.nodes.requested[resource][row] -= amount


def find_destination(
    cluster: Cluster, candidate: Candidate, planned: list[Plan], resting: Collection[str], now: float
) -> Plan | None:
    """None unless a node passes every rule unrelaxed, in no later unit than the pod's own."""
    pod, nodes = candidate.pod, cluster.nodes
    assert pod.workload
    standing = cluster.policies.standing(cluster.pods.get(pod.uid, pod))
    replacement = candidate.replacement(standing, now)
    with ExitStack() as trial:
        trial.enter_context(_seat_given_up(cluster, cluster.pods.get(pod.uid, pod)))
        for plan in planned:
            trial.enter_context(_seat_given_up(cluster, plan.candidate.pod))
            trial.enter_context(_room_held(cluster, plan, now))
        move = Move(pod.workload, pod.uid, pod.node, "", candidate.load, now)
        case = Case(cluster, replacement, fit.feasible_rows(cluster, replacement), now, move=move)
        decision = decide(case)
        seat = decision.choice.seat
        if decision.is_refused or decision.relaxed or (seat and standing and seat.position > standing.position):
            return None
        if seat and not seat.policy.has_room(seat.position, replacement):  # lent for a stuck rollout only
            return None
        rows = case.rows[decision.choice.verdicts == Verdict.OK]
        rows = rows[~np.isin(rows, [nodes.row_of.get(name, 0) for name in resting])]
        if len(rows) == 0:
            return None
        best = rows[ranking.shortlist(case, rows, ranking.rank(case, decision.needs, rows).merit)[0]]
    return Plan(candidate, replacement, nodes.names[best], seat)

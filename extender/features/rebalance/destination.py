"""Asks the evaluation where a pod's replacement would go, supposing the moves already planned."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from extender.base.jit import Mask
from extender.moves.candidate import Candidate, Plan
from extender.moves.recent import Move
from extender.scheduling import fit
from extender.scheduling.evaluation import evaluate
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.nodes.rows import UNKNOWN
from extender.state.reservations.claims import Claim


def _trial_claim(cluster: Cluster, plan: Plan, now: float) -> Claim:
    cpu, memory = map(max, cluster.estimates.of(plan.replacement, now), plan.candidate.load)
    rows = np.array([cluster.nodes.row_of.get(plan.destination, UNKNOWN)])
    return Claim(plan.replacement, rows, plan.seat, (cpu, memory), now)


def _more_crowded(view: View, source: int) -> Mask:
    """The nodes that have more of the pod's peers than its old one, on them or in their zone."""
    peers = view.peers_by_row()
    in_zone = view.peers_in_zone(peers)
    crowded: Mask = (peers > peers[source]) | (in_zone > in_zone[source])
    return crowded


def find_destination(
    cluster: Cluster, candidate: Candidate, planned: list[Plan], resting: Collection[str], now: float
) -> Plan | None:
    """None unless a node passes every rule unrelaxed, in no later unit, and with the workload as well spread."""
    pod, nodes = candidate.pod, cluster.nodes
    assert pod.workload
    own_seat = cluster.policies.scale_in_seat(cluster.pods.get(pod.uid, pod))
    replacement = candidate.replacement(cluster, own_seat, now)
    trials = [_trial_claim(cluster, plan, now) for plan in planned]
    evicted = (one.pod.uid for one in (candidate, *(plan.candidate for plan in planned)))
    leaving = [cluster.pods[uid] for uid in evicted if uid in cluster.pods]
    rows = candidate.within_reach(nodes, fit.feasible_rows(cluster, replacement, trials, leaving))
    view = View(
        cluster,
        replacement,
        rows,
        now,
        move=Move(pod.workload, pod.uid, pod.node, "", candidate.load, now),
        trials=trials,
        leaving=leaving,
    )
    evaluation = evaluate(view)
    seat, ranking = evaluation.choice.seat, evaluation.ranking
    if evaluation.is_refused or evaluation.relaxed or (seat and own_seat and seat.position > own_seat.position):
        return None
    if seat and not view.has_room(seat):  # lent for a stuck rollout only
        return None
    is_barred = np.isin(ranking.rows, [nodes.row_of.get(name, UNKNOWN) for name in resting])
    if replacement.peers and seat == own_seat:  # only an earlier unit comes before spread
        is_barred |= _more_crowded(view, nodes.row_of.get(pod.node, UNKNOWN))[ranking.rows]
    if is_barred.all():
        return None
    others = evaluate(replace(view, rows=ranking.rows[~is_barred])).ranking
    return Plan(candidate, replacement, nodes.names[others.rows[others.best(1)[0]]], seat)

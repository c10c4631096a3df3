"""What the service would decide for one pod now, and why. It takes no claim."""

from dataclasses import replace

import numpy as np

from extender.cluster.pods import Pod, reduce_pod
from extender.cluster.state import Cluster
from extender.explain.refusals import SCHEDULER, Refused, by_extender, by_scheduler
from extender.kube import objects
from extender.kube.objects import Struct
from extender.kube.quantity import spelled
from extender.placement import fit, ranking, scoring
from extender.placement.advice import warnings_about
from extender.placement.case import Case, History
from extender.placement.decision import Decision, decide
from extender.placement.rules.policy import Outcome, unit_nodes
from extender.placement.verdict import Verdict

_BEST_SHOWN = 5


class UnitState(Struct):
    number: int
    selects: str
    nodes: int
    pods: int
    max: int | None
    resources: dict[str, str]
    outcome: str


class RankedNode(Struct):
    name: str
    rank: int
    score: int | None  # what prioritize answers; None if the node is not on the shortlist
    has_reading: bool
    total: float
    cache: float
    load: float
    cache_node: float
    cpu_percent: float
    memory_percent: float


class Explanation(Struct):
    pod: str
    current_node: str | None
    schedulable: bool
    policy: str | None
    unit: int | None
    units: list[UnitState]
    datasets: list[str]
    nodes: int
    passing: int
    best: list[RankedNode]
    refused: list[Refused]
    would_have_to_change: list[str]
    notes: list[str]


def _units(decision: Decision) -> list[UnitState]:
    policy, pod, nodes = decision.policy, decision.case.pod, decision.case.cluster.nodes
    outcomes, states = decision.choice.outcomes, []
    for seat in policy.seats if policy else ():
        unit, tally = seat.unit, seat.policy.tally(seat.position, pod)
        caps = unit.resource_caps.items()
        resources = {name: f"{spelled(name, tally.requests[name])} of {spelled(name, cap)}" for name, cap in caps}
        outcome = outcomes[seat.position].value if seat.position < len(outcomes) else "not reached"
        members = int((unit_nodes(nodes, unit) & nodes.present).sum())
        states.append(UnitState(seat.position + 1, str(unit), members, len(tally.pods), unit.max, resources, outcome))
    return states


def _best(decision: Decision, current_node: str) -> list[RankedNode]:
    case = decision.case
    nodes, usage, weight = case.cluster.nodes, case.cluster.usage, case.cluster.config.load.rank_weight
    rows = case.rows[decision.choice.verdicts == Verdict.OK]
    ranked = ranking.rank(case, decision.needs, rows)
    shortlist = Case(case.cluster, case.pod, decision.rows, case.now)
    scores = dict(zip(decision.rows.tolist(), scoring.score(shortlist).tolist(), strict=True))
    discouraged, best = ranking.discouraged(case)[rows], []
    order = np.lexsort((~np.isin(rows, decision.rows), -ranked.merit, discouraged))
    for place, index in enumerate(order.tolist(), 1):
        row = int(rows[index])
        if place <= _BEST_SHOWN or nodes.names[row] == current_node:
            is_fresh = bool(usage.read_at[row] > usage.fresh_after(case.now))
            used = usage.measured[row] + usage.unreported[row] if is_fresh else nodes.assumed_load[row]
            percent = 100 * used / np.maximum(nodes.size[row], 1)
            total, cache, avoided = ranked.merit[index], ranked.cache_points[index], -weight * ranked.handicap[index]
            figures = np.round([total, cache, total - cache - avoided, avoided, *percent], 2) + 0.0  # no "-0.0"
            best.append(RankedNode(nodes.names[row], place, scores.get(row), is_fresh, *figures.tolist()))
    return best


def _changes(decision: Decision, refused: list[Refused]) -> list[str]:
    """Any one of these may do. Nodes that only we refuse come first, then those that only kube-scheduler does."""
    case, changes, policy, pod = decision.case, [], decision.policy, decision.case.pod
    nodes = case.cluster.nodes
    everywhere = decide(replace(case, rows=np.flatnonzero(nodes.present)))
    acceptable = everywhere.case.rows[np.isin(everywhere.choice.verdicts, (Verdict.OK, Verdict.LATER_UNIT))]
    worth_reaching = {nodes.names[row] for row in acceptable}
    if policy and decision.choice.last is Outcome.WAITING:
        waiting, number = policy.spec.when_try_next_units, len(decision.choice.outcomes)
        left = pod.created + waiting.timeout - decision.case.now
        end = f"; the wait ends in {left:.0f}s" if waiting.policy.startswith("Timeout") else ""
        changes.append(f"unit {number} gets a node that fits: {waiting.policy} holds the pod there{end}")
    for group in sorted(refused, key=lambda group: group.rule == SCHEDULER):
        if names := [one.name for one in group.nodes if group.rule != SCHEDULER or one.name in worth_reaching]:
            changes.append(
                f"{group.remedy} ({len(names)} nodes, such as {names[0]})"
                if names[1:]
                else f"{group.remedy} (node {names[0]})"
            )
    return (
        changes
        or [f"{one.remedy}, and also let the pod reach that node" for one in by_extender(everywhere)]
        or ["add a node"]
    )


def _notes(decision: Decision, source: objects.Pod) -> list[str]:
    cluster, pod = decision.case.cluster, decision.case.pod
    notes = [message for _, message in warnings_about(decision)]
    if source.spec.node_name:
        notes.append("This is where the pod would go if placed now; its node's reading still includes its own load")
    if decision.relaxed:
        notes.append("The load thresholds alone would refuse every node, so they are relaxed")
    if unknowns := fit.not_evaluated(cluster, pod.namespace, pod.spec):
        notes.append(f"Not evaluated here, though kube-scheduler does: {', '.join(unknowns)}")
    if pod.spec.has_soft_preferences:
        notes.append("The pod has preferences of its own, which kube-scheduler weighs against these scores")
    if (ours := cluster.config.scheduler_name) and not pod.spec.scheduler_name.startswith(ours):
        notes.append(f"The pod names the scheduler {pod.spec.scheduler_name}, and the extender serves {ours}")
    if pod.pending and pod.pending.unschedulable_message:
        notes.append(f"kube-scheduler last said: {pod.pending.unschedulable_message}")
    for key, policy in cluster.policies.sources.items():
        if (fault := cluster.problems.get(("ResourcePolicy", key))) and _may_select(policy, pod):
            notes.append(f"ResourcePolicy {key}: {fault}")
    return notes


def _may_select(policy: objects.ResourcePolicy, pod: Pod) -> bool:
    """Read from the raw spec, as the policy may be invalid."""
    selector = policy.spec.get("selector") if isinstance(policy.spec, dict) else None
    wanted = selector.items() if isinstance(selector, dict) else ()
    return policy.namespace == pod.namespace and all(
        pod.labels.get(key) == value for key, value in wanted if isinstance(value, str)
    )


def _as_new(cluster: Cluster, source: objects.Pod, now: float) -> Pod:
    """A pod that is already bound is taken off its node, so that it is not in its own way."""
    if source.spec.node_name:
        cluster.remove_pod(source.uid, now - cluster.config.ip.cooldown)
    cluster.advance(now)
    return reduce_pod(source, created_default=now, to_place=True)


def explain(cluster: Cluster, source: objects.Pod, now: float) -> Explanation:
    pod = _as_new(cluster, source, now)
    settled = History(probed_at=now, preemption_asked_at=0)  # past the brief refusals that steer kube-scheduler
    decision = decide(Case(cluster, pod, fit.feasible_rows(cluster, pod), now, settled))
    refused = [*by_scheduler(cluster, pod), *by_extender(decision)]
    seat, required = decision.choice.seat, decision.needs.required
    return Explanation(
        pod=pod.key,
        current_node=source.spec.node_name or None,
        schedulable=not decision.is_refused,
        policy=decision.policy.key if decision.policy else None,
        unit=seat.position + 1 if seat else None,
        units=_units(decision),
        datasets=[one.key + " (required)" * (one in required) for one in decision.needs.datasets],
        nodes=int(cluster.nodes.present.sum()),
        passing=int((decision.choice.verdicts == Verdict.OK).sum()),
        best=_best(decision, source.spec.node_name),
        refused=refused,
        would_have_to_change=_changes(decision, refused) if decision.is_refused else [],
        notes=_notes(decision, source),
    )

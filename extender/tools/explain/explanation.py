"""What the service would decide for one pod now, and why. It takes no reservation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from extender.features.autoscaling.scale_up.growth import growth_of
from extender.features.autoscaling.scale_up.stand_ins import StandIns
from extender.features.autoscaling.scale_up.waiting import equivalence_group
from extender.features.cache import locality
from extender.features.ips.columns import NodeIps
from extender.features.ips.events import NO_IP_ANNOTATION
from extender.features.ips.limits import IpLimits
from extender.features.load.config import LoadConfig
from extender.features.load.heat import doubts
from extender.features.load.sources.node_usage import CLOCK_PROBLEM
from extender.features.overcommit.conversion import Conversions
from extender.kube import objects
from extender.kube.objects import Struct, timestamp
from extender.kube.quantity import spelled
from extender.kube.resources import kind_of_policy
from extender.moves.release import release_of
from extender.scheduling import (
    OK,
    Evaluation,
    SchedulingContext,
    evaluate,
    fit,
    missing_readings,
    scoring,
    unit_affinity,
)
from extender.scheduling.advice import INVALID_POLICY, warnings_about
from extender.scheduling.scorers.kubelet import KubeletRejections
from extender.scheduling.unit_tolerations import with_tolerations
from extender.scheduling.units import LATER_UNIT, Outcome, unit_nodes
from extender.state import RESOURCES, Cluster, Pod, reduce_pod
from extender.tools.explain.obstacles import Obstacle, missing_pvcs, obstacles_to
from extender.tools.explain.rejections import SCHEDULER, Refused, by_extender, by_scheduler

_BEST_SHOWN = 5
_REASONS_IN_CAUSE = 3


class UnitState(Struct):
    number: int
    selects: str
    nodes: int
    pods: int
    max: int | None
    resources: dict[str, str]
    outcome: str
    share: str | None  # the percentage that `max` comes from
    share_of: int | None  # so many pods, this one included


class RankedNode(Struct):
    name: str
    rank: int
    score: int | None  # what prioritize answers; None if the node is not on the shortlist
    behind_on: str | None
    replicas_in_zone: int
    replicas_on_node: int
    pods: int  # those that keep the node from being removed
    has_reading: bool
    scores: dict[str, int]  # each share of the sum, in kube-scheduler's points
    total: float  # of the next three, which break the last ties
    cache: float
    load: float
    cache_node: float
    cpu_percent: float
    memory_percent: float


class Estimate(Struct):
    cpu: str
    memory: str
    source: str  # what the workload's "replicas" use, or the pod's "spec"


class Asked(Struct):
    unit: int | None
    stand_ins: int
    domains: list[str]
    since: str
    next: str
    summary: str


class IpLimit(Struct):
    node: str
    used: int
    limit: int | None  # None if the source says only that the node has run out
    source: str
    basis: str


class Explanation(Struct):
    pod: str
    current_node: str | None
    schedulable: bool
    cause: str | None  # why it is not
    policy: str | None
    unit: int | None
    units: list[UnitState]
    datasets: list[str]
    estimate: Estimate
    nodes: int
    passing: int
    best: list[RankedNode]
    decided_by: str | None  # what sets the best node ahead of the next; None for a tie
    refused: list[Refused]
    would_have_to_change: list[str]
    asked_to_grow: list[Asked]
    ip_limits: list[IpLimit]
    notes: list[str]


def _units(evaluation: Evaluation) -> list[UnitState]:
    policy, pod, nodes = evaluation.policy, evaluation.context.pod, evaluation.context.cluster.nodes
    outcomes, states = evaluation.choice.outcomes, []
    if policy is None:
        return []
    for index, unit in enumerate(policy.spec.units):
        used, caps = policy.tally(index, pod).requests, unit.resource_caps.items()
        resources = {name: f"{spelled(name, used[name])} of {spelled(name, cap)}" for name, cap in caps}
        outcome = outcomes[index].value if index < len(outcomes) else "not reached"
        members = int((unit_nodes(nodes, unit) & nodes.present).sum())
        pods, most = len(policy.assigned_with(index, pod)), policy.max_for(index, pod)
        size = policy.census.size_with(policy.share_group(pod), pod)
        share = (None, None) if unit.share is None else (str(unit.max), size)
        states.append(UnitState(index + 1, str(unit), members, pods, most, resources, outcome, *share))
    return states


def _best(evaluation: Evaluation, current_node: str) -> list[RankedNode]:
    if evaluation.is_rejected:
        return []
    context, ranking = evaluation.context, evaluation.ranking
    cluster, nodes, usage = context.cluster, context.cluster.nodes, context.cluster.usage
    shortlist = context.rows[evaluation.shortlist()]
    graded = scoring.score(evaluate(replace(context, rows=shortlist)))
    scores = dict(zip(shortlist.tolist(), graded.tolist(), strict=True))
    needs = locality.needs_of(cluster, context.pod)
    points = locality.points(cluster, needs.datasets)
    avoidance = -locality.costs(cluster, needs) - points
    peers, best = context.peers_by_row() if context.pod.peers else np.zeros(nodes.capacity, np.int64), []
    for place, index in enumerate(ranking.best(len(ranking.rows)).tolist(), 1):
        row = int(ranking.rows[index])
        if place <= _BEST_SHOWN or nodes.names[row] == current_node:
            is_fresh = bool(usage.read_at[row] > usage.fresh_after(context.now))
            used = usage.measured[row] + usage.unreported[row] if is_fresh else nodes.assumed_load[row]
            percent = 100 * used / np.maximum(nodes.size[row], 1)
            total, cache, avoided = -ranking.costs[-1, index], points[row], avoidance[row]
            figures = np.round([total, cache, total - cache - avoided, avoided, *percent], 2) + 0.0  # no "-0.0"
            near = int(context.peers_in_zone(peers)[row]), int(peers[row]), int(nodes.reschedulable[row])
            head = nodes.names[row], place, scores.get(row), ranking.behind_on(index)
            shares = {name: -int(costs[index]) for name, costs in ranking.shares.items()}
            best.append(RankedNode(*head, *near, is_fresh, shares, *figures.tolist()))
    return best


def _estimate(context: SchedulingContext) -> Estimate:
    is_learnt = context.cluster.estimates.learnt(context.pod, context.now) is not None
    cpu, memory = map(spelled, RESOURCES, context.load)
    return Estimate(cpu, memory, "replicas" if is_learnt else "spec")


def _changes(evaluation: Evaluation, refused: list[Refused]) -> list[str]:
    """Any one of these may do. Nodes that only we refuse come first, then those that only kube-scheduler does."""
    context, changes, policy, pod = evaluation.context, [], evaluation.policy, evaluation.context.pod
    nodes = context.cluster.nodes
    everywhere = evaluate(replace(context, rows=np.flatnonzero(nodes.present)))
    acceptable = everywhere.context.rows[np.isin(everywhere.choice.statuses, (OK, LATER_UNIT.code))]
    worth_reaching = {nodes.names[row] for row in acceptable}
    if policy and evaluation.choice.last is Outcome.WAITING:
        waiting, number = policy.spec.when_try_next_units, len(evaluation.choice.outcomes)
        left = pod.created + waiting.timeout - evaluation.context.now
        end = f"; the wait ends in {left:.0f}s" if waiting.policy.startswith("Timeout") else ""
        changes.append(f"unit {number} gets a node that fits: {waiting.policy} holds the pod there{end}")
    for group in sorted(refused, key=lambda group: group.rule == SCHEDULER):
        if names := [one.name for one in group.nodes if group.rule != SCHEDULER or one.name in worth_reaching]:
            where = f"{len(names)} nodes, such as {names[0]}" if names[1:] else f"node {names[0]}"
            changes.append(f"{group.remedy} ({where})")
    if _asked(evaluation.context.cluster, pod):
        changes.insert(0, "the autoscaler adds a node, as it has been asked to")
    if pod.is_batch and not changes:
        return ["a node offers more to Batch pods, or the pod requests less; `extender doctor` says what is offered"]
    changes = changes or [f"{one.remedy}, and also let the pod reach that node" for one in by_extender(everywhere)]
    return changes or ["add a node"]


def _cause(evaluation: Evaluation, obstacles: list[Obstacle], refused: list[Refused]) -> str | None:
    cluster, pod = evaluation.context.cluster, evaluation.context.pod
    if obstacles:
        return "; ".join(one.cause for one in obstacles)
    if evaluation.is_rejected:
        commonest = sorted(refused, key=lambda group: -group.count)[:_REASONS_IN_CAUSE]
        reasons = "; ".join(f"{group.count} {group.reason}" for group in commonest)
        return f"none of the {cluster.nodes.present.sum()} nodes can take it" + (reasons and f" ({reasons})")
    said = pod.pending.unschedulable_message if pod.pending and (pod.is_unschedulable or pod.is_hidden) else ""
    if said and fit.not_evaluated(cluster, pod.namespace, pod.spec):  # it knows more than our model of it
        return f"kube-scheduler last said: {said.rstrip('. ')}"
    return None


def _notes_on_ips(cluster: Cluster, source: objects.Pod) -> Iterator[str]:
    ips = cluster[IpLimits]
    has_failed = source.uid in ips.events.failures or NO_IP_ANNOTATION in source.metadata.annotations
    if has_failed and not source.status.pod_ip:
        yield f"The pod has failed to get an IP on {source.spec.node_name}"
    if short := ips.stalls.pending():
        yield (
            f"{len(short)} Cilium pool(s), such as {short[0]}'s, want more IPs. The service refuses such a node once "
            "it is full and has not grown for ip.stuckAfter, which one look cannot tell"
        )
    yield from ips.silence()


def _notes_on_ranking(context: SchedulingContext) -> Iterator[str]:
    cluster, nodes = context.cluster, context.cluster.nodes
    if cluster.config.profiles:
        yield f"Scored by kube-scheduler's profile {context.profile.name}"
    if context.profile.packs and cluster.config[LoadConfig].strategy != "pack":
        yield "The profile's MostAllocated has no say here; to pack nodes, set load.strategy: pack"
    if context.profile.unknown:
        yield f"We do not know these score plugins of the profile: {', '.join(context.profile.unknown)}"
    if (rejections := KubeletRejections.prepare(context)) is not None:
        named = ", ".join(sorted(rejections.own | rejections.others)[:_BEST_SHOWN])
        yield f"The kubelet has lately rejected pods of this namespace on {named}"
    if missing := sorted(nodes.named(missing_readings(context) & nodes.present)):
        yield f"{len(missing)} node(s), such as {missing[0]}, lack a reading, and count as busier than most"
    if doubted := sorted(nodes.named((doubts(context, np.arange(nodes.capacity)) > 0) & nodes.present)):
        yield (
            f"{len(doubted)} node(s), such as {doubted[0]}, hold several new pods with no history. What those may "
            "come to use counts in heat and load, beyond the use shown"
        )


def _notes(evaluation: Evaluation, source: objects.Pod) -> list[str]:
    cluster, pod = evaluation.context.cluster, evaluation.context.pod
    notes = [message for reason, message in warnings_about(evaluation) if reason != INVALID_POLICY]  # named below
    if (nodes := cluster.nodes).has_devices.any():
        devices = sorted(name for name, column in nodes.allocatable.items() if nodes.is_device(name) and column.any())
        notes.append(f"Counted as devices, unless named in devices.ignore: {', '.join(devices)}")
    if source.spec.node_name:
        notes.append("This is where the pod would go if placed now; its node's reading still includes its own load")
        missing = missing_pvcs(cluster, pod)
        notes += [f"The PVC {key} is not found, so any cache behind it is unknown" for key in missing]
    if skew := cluster.problems.get(CLOCK_PROBLEM):
        notes.append(f"Load readings: {skew}")
    notes += _notes_on_ips(cluster, source)
    if evaluation.relaxed:
        notes.append("The load thresholds or an empty subnet alone would refuse every node, so they are relaxed")
    if unknowns := fit.not_evaluated(cluster, pod.namespace, pod.spec):
        notes.append(f"Not evaluated here, though kube-scheduler does: {', '.join(unknowns)}")
    if (given := unit_affinity.given(pod)) != unit_affinity.due(cluster, pod):
        notes.append("Its node affinity does not name its policy's units as they are now; a new pod's would")
    elif given.units:
        notes.append("The webhook adds the units of its policy to its node affinity")
    notes += _notes_on_ranking(evaluation.context)
    if (load := cluster.config[LoadConfig]).strategy == "pack":
        notes.append(
            f"Nodes that hold pods are packed first, up to {load.target.cpu:g}% of CPU and {load.target.memory:g}% "
            "of memory; load counts the room that is left"
        )
    if pod.is_batch and not cluster.usage.counts_batch:
        notes.append("It is a Batch pod, so it goes by the nodes' offers, and its load does not count")
    elif (ours := cluster.config.scheduler_name) and pod.scheduler not in cluster.schedulers:
        notes.append(f"The pod names the scheduler {pod.spec.scheduler_name}, and the extender serves {ours}")
    if pod.pending and pod.pending.unschedulable_message:
        notes.append(f"kube-scheduler last said: {pod.pending.unschedulable_message}")
    for key, policy in cluster.policies.sources.items():
        if (error := cluster.problems.get((kind := kind_of_policy(key).kind, key))) and _may_select(policy, pod):
            notes.append(f"{kind} {key}: {error}")
    if release := release_of(source):
        until = timestamp(release.deadline)
        notes.append(
            f"It is being replaced first, as {release.why}. If no replacement is available by {until}, it stays"
        )
    return notes


def _asked(cluster: Cluster, pod: Pod) -> list[Asked]:
    found = growth_of(cluster, cluster[StandIns].by_group.get(equivalence_group(cluster, pod), {}).values())
    return [
        Asked(one.unit and one.unit.position + 1, one.stand_ins, one.domains, timestamp(one.since), one.next, str(one))
        for one in found
    ]


def _ip_limits(cluster: Cluster) -> list[IpLimit]:
    used, row_of = cluster[NodeIps].used, cluster.nodes.row_of
    return [
        IpLimit(name, int(used[row_of[name]]), None if limit.is_shortage else limit.pods, source, limit.basis)
        for name, (source, limit) in cluster[IpLimits].in_force().items()
    ]


def _may_select(policy: objects.ResourcePolicy, pod: Pod) -> bool:
    """Read from the raw spec, as the policy may be invalid."""
    selector = policy.spec.get("selector") if isinstance(policy.spec, dict) else None
    wanted = selector.items() if isinstance(selector, dict) else ()
    is_selected = all(pod.labels.get(key) == value for key, value in wanted if isinstance(value, str))
    return is_selected and policy.namespace in ("", pod.namespace)


def _as_new(cluster: Cluster, source: objects.Pod, now: float) -> Pod:
    """A pod that is already bound is taken off its node, so that it is not in its own way."""
    cluster.advance(now)  # while it still counts as evidence of its node's IPs
    if source.spec.node_name:
        cluster.remove_pod(source.uid, now - cluster[IpLimits].longest_cooldown)
    cluster.advance(now)
    pod = reduce_pod(source, created_default=now, to_place=True)
    if pod.uid in cluster.pending:
        return pod
    pod = cluster[Conversions].admitted(pod)
    return with_tolerations(cluster, unit_affinity.noted(pod, unit_affinity.due(cluster, pod)))


def explain(cluster: Cluster, source: objects.Pod, now: float) -> Explanation:
    pod = _as_new(cluster, source, now)
    evaluation = evaluate(SchedulingContext(cluster, pod, fit.feasible_rows(cluster, pod), now))
    refused = [*by_scheduler(cluster, pod), *by_extender(evaluation)]
    unit, needs = evaluation.choice.unit, locality.needs_of(cluster, pod)
    obstacles = [] if source.spec.node_name else list(obstacles_to(cluster, pod))
    cause, changes = _cause(evaluation, obstacles, refused), [one.remedy for one in obstacles]
    return Explanation(
        pod=pod.key,
        current_node=source.spec.node_name or None,
        schedulable=cause is None,
        cause=cause,
        policy=evaluation.policy.key if evaluation.policy else None,
        unit=unit.position + 1 if unit else None,
        units=_units(evaluation),
        datasets=[one.key + " (required)" * (one in needs.required) for one in needs.datasets],
        estimate=_estimate(evaluation.context),
        nodes=int(cluster.nodes.present.sum()),
        passing=len(evaluation.ranking.rows),
        best=(best := _best(evaluation, source.spec.node_name)),
        decided_by=best[1].behind_on if best[1:] else None,
        refused=refused,
        would_have_to_change=changes or (_changes(evaluation, refused) if evaluation.is_rejected else []),
        asked_to_grow=_asked(cluster, pod),
        ip_limits=_ip_limits(cluster),
        notes=_notes(evaluation, source),
    )

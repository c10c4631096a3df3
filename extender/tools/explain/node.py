"""Why a node stays as it is: what each of its pods could be moved for, and what holds it."""

import time
from contextlib import suppress
from pathlib import Path

from extender.base.errors import InputError
from extender.features.feature import handlers, pollers
from extender.features.rebalance import spare_nodes
from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.consolidation import Consolidation, pods_to_move
from extender.features.rebalance.drains import blocking_pods
from extender.features.rebalance.hot_nodes import MOVED, excess_of
from extender.features.rebalance.planning import NO_WORSE_OFF, Planning, result_of
from extender.kube import objects
from extender.kube.client import ApiError, connect
from extender.kube.deployments import Deployment
from extender.kube.objects import Struct
from extender.kube.resources import DEPLOYMENTS, PODS
from extender.moves.candidate import Candidate
from extender.moves.mover import recall_moves
from extender.moves.pod_details import PodDetails
from extender.moves.proposal import Aim
from extender.moves.release import parsed
from extender.runtime.caches import read_once
from extender.scheduling import Terms
from extender.state import Cluster, Load, Pod
from extender.state.schedulers import AnyScheduler
from extender.tools.manifests import Volumes, load_manifests, read_each, read_manifests
from extender.tools.origin import deployment_like


class PodOnNode(Struct):
    name: str
    way: str | None  # "replaced first" or "evicted first"
    destination: str | None
    stays_because: str | None


class NodeExplanation(Struct):
    node: str
    cpu_percent: float | None
    memory_percent: float | None
    purpose: str  # for which its pods were judged: drain, hot-node or consolidation
    is_switched_on: bool
    verdict: str
    pods: list[PodOnNode]


def _pods_on(cluster: Cluster, name: str) -> list[Pod]:
    if cluster.lacks_node(name):
        raise InputError(f"there is no node {name!r:.260}")
    pods = cluster.nodes.details[cluster.nodes.row_of[name]].pods
    return sorted((pod for pod in pods if pod.is_reschedulable), key=lambda pod: pod.key)


def _load_of(cluster: Cluster, pod: Pod) -> Load:
    return cluster.usage.of_pod(pod, time.time()) or cluster.estimates.of(pod, time.time())


def _judged(planning: Planning, pod: Pod, candidate: Candidate | None, aim: Aim) -> PodOnNode:
    """As if it were the only one to move."""
    if release := parsed(pod.release, pod.uid):
        return PodOnNode(pod.key, "being replaced", release.destination or None, None)
    plan, nodes = None, planning.cluster.nodes
    if planning.may_fetch(pod, aim) and planning.passes(pod, None if candidate else "its template names the node"):
        assert candidate
        terms = Terms() if aim is Aim.DRAIN else NO_WORSE_OFF._replace(uneven_zones=aim is Aim.RELIEF)
        plan = planning.find(candidate, aim, terms, ~nodes.departing())
    if plan is None:
        return PodOnNode(pod.key, None, None, planning.staying[pod])
    return PodOnNode(pod.key, "replaced first" if plan.candidate.surges else "evicted first", plan.placement.node, None)


def _emptying(planning: Planning, name: str, pods: list[PodOnNode], candidates: list[Candidate]) -> str:
    cluster, row = planning.cluster, planning.cluster.nodes.row_of[name]
    if not pods:
        return "holds no pod that would have to move, so an autoscaler may remove it"
    if why := spare_nodes.objection_to(cluster, name, planning.now):
        return f"stays, as {why}"
    if name in planning.gate.resting_nodes:
        return "stays until its last move is over, and the readings cover that"
    if held := sum(one.stays_because is not None for one in pods):
        return f"stays, as {held} of its {len(pods)} pods cannot move"
    left = {pod.uid for pod in pods_to_move(cluster, name)}
    plans = result_of(
        Consolidation(cluster).plans_for(planning, name, [one for one in candidates if one.pod.uid in left])
    )
    if left and not plans:
        return "stays, as the other nodes in use cannot take all of its pods under load.target with no worse spread"
    planned = {plan.candidate.pod.key: plan.placement.node for plan in plans}
    for one in pods:
        one.destination = planned.get(one.name, one.destination)
    return "is being emptied" if cluster.nodes.emptying[row] else "could be emptied"


def _explain(cluster: Cluster, name: str, candidates: list[Candidate]) -> NodeExplanation:
    now, config, row = time.time(), cluster.config[RebalanceConfig], cluster.nodes.row_of[name]
    cluster.advance(now)
    planning = Planning(
        cluster, cluster.schedulers if cluster.config.scheduler_name else AnyScheduler(), MOVED, {}, now
    )
    by_uid, is_read = {one.pod.uid: one for one in candidates}, cluster.usage.fresh(now)[row]

    def judged(pods: list[Pod], aim: Aim) -> list[PodOnNode]:
        return [_judged(planning, pod, by_uid.get(pod.uid), aim) for pod in sorted(pods, key=lambda pod: pod.key)]

    if cluster.nodes.departing()[row]:
        purpose, is_on, pods = "drain", config.assist_drains.enabled, judged(blocking_pods(cluster, row), Aim.DRAIN)
        verdict = f"is to be drained, and a disruption budget holds {len(pods) or 'none'} of its pods"
    elif is_read and (excess_of(cluster, name, candidates, now) > 0).any():
        purpose, is_on, pods = "hot-node", config.enabled, judged(_pods_on(cluster, name), Aim.RELIEF)
        movable = sum(one.way is not None for one in pods)
        verdict = f"is above rebalance.highThresholds, and {movable or 'none'} of its pods could move"
    else:
        purpose, is_on, pods = "consolidation", config.consolidate.enabled, judged(_pods_on(cluster, name), Aim.PRICE)
        verdict = _emptying(planning, name, pods, candidates)
    shares = 100 * cluster.usage.latest[row] / cluster.nodes.size[row].clip(1)
    cpu, memory = shares.round(1).tolist() if is_read else (None, None)
    return NodeExplanation(name, cpu, memory, purpose, is_on, verdict, pods)


def from_files(cluster: Cluster, files: list[Path], name: str) -> NodeExplanation:
    """A Deployment that the files lack is taken to have the default strategy."""
    load_manifests(cluster, manifests := read_manifests(files), time.time())
    sources = {one.uid: one for one in read_each(manifests, PODS, objects.Pod)}
    deployments = {one.key: one for one in read_each(manifests, DEPLOYMENTS, Deployment)}
    volumes = Volumes(cluster, manifests)

    def described(pod: Pod) -> Candidate:
        source = sources[pod.uid]
        like = deployment_like(pod, source)
        deployment = deployments.get(f"{pod.namespace}/{pod.workload.name}", like) if like and pod.workload else None
        return Candidate(pod, source, _load_of(cluster, pod), volumes.behind(source), deployment)

    return _explain(cluster, name, [*map(described, _pods_on(cluster, name))])


async def from_live(cluster: Cluster, kubeconfig: Path | None, context: str | None, name: str) -> NodeExplanation:
    async with connect(kubeconfig, context) as client:
        await read_once(client, handlers(cluster), pollers(cluster, client), cluster.problems)
        with suppress(ApiError):  # a recent replacement is then not known as one
            await recall_moves(cluster, client, MOVED)
        details = PodDetails(client, cluster)
        found = [await details.candidate(pod, _load_of(cluster, pod)) for pod in _pods_on(cluster, name)]
        return _explain(cluster, name, [await details.with_deployment(one) for one in found if one])

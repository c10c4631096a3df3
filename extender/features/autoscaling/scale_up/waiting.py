"""Which pods wait for a node in a way that an autoscaler would misread, and which of them are alike."""

import hashlib

import msgspec
import numpy as np

from extender.base.jit import Ints
from extender.features.autoscaling.scale_up.obstacles import lasting_obstacle
from extender.features.autoscaling.scale_up.stand_ins import StandIns
from extender.features.cache import locality
from extender.features.cache.config import CacheConfig
from extender.kube.selectors import selects
from extender.scheduling import shunning
from extender.state import HOSTNAME_LABEL, Cluster, Nodes, Pod, pvcs_of

_LONGEST_LEAD = 30  # seconds for which a pod may stay hidden while its stand-in is being made


def is_steered(cluster: Cluster, pod: Pod) -> bool:
    is_wanted = not (pod.terminating or pod.is_expendable)
    return pod.scheduler in cluster.schedulers and is_wanted and is_narrowed(cluster, pod)


def is_narrowed(cluster: Cluster, pod: Pod) -> bool:
    """Whether we narrow the nodes that it may take."""
    needs_cache = cluster.config[CacheConfig].required and locality.needs_of(cluster, pod).required
    return bool(needs_cache or cluster.policies.governing(pod))


def is_stranded(cluster: Cluster, pod: Pod) -> bool:
    """kube-scheduler has tried it, and no room is on its way. A nomination can outlast the room that it was for."""
    return pod.unscheduled_reason not in ("", "SchedulingGated") and pod.uid not in cluster.reservations.open


def is_waiting(cluster: Cluster, pod: Pod) -> bool:
    return is_stranded(cluster, pod) and is_steered(cluster, pod)


def still_waiting(cluster: Cluster, pods: list[Pod]) -> list[Pod]:
    """The oldest first. Requests are answered between the steps of a round, so any list of pods is soon stale."""
    current = (cluster.pending.get(pod.uid) for pod in pods)
    return sorted((pod for pod in current if pod and is_waiting(cluster, pod)), key=lambda pod: (pod.created, pod.name))


def equivalence_group(cluster: Cluster, pod: Pod) -> str:
    """The same on every replica for all pods that one stand-in could stand for."""
    spec, policy, pvcs = pod.spec, cluster.policies.governing(pod), cluster.pvcs
    keys = (f"{pod.namespace}/{name}" for name in pvcs_of(pod))
    volumes = [pvcs.volume_names.get(key) or pvcs.orders.get(key) for key in keys]
    minds_its_peers = pod.revision or pod.anti_affinity or spec.topology_spread_constraints
    workload, spreads = pod.workload if minds_its_peers else None, spec.topology_spread_constraints
    requests, obstacle = pod.resources.requests, lasting_obstacle(cluster, pod)
    seat = policy and (policy.key, policy.share_group(pod) if policy.spec.has_shares else policy.group(pod))
    identity = (
        (pod.namespace, workload, pod.revision, pod.priority, pod.needs_ip, requests, obstacle),
        (spec.node_selector, spec.affinity, spec.tolerations, spreads, volumes),
        (list(shunning(cluster, pod, pod.namespace, pod.labels)), [one.selector_for(pod.labels) for one in spreads]),
        (seat, [one.key for one in locality.needs_of(cluster, pod).required]),
    )
    return hashlib.sha256(msgspec.json.encode(identity, order="deterministic")).hexdigest()[:16]


def stays_hidden(cluster: Cluster, pod: Pod, was: Pod, now: float) -> bool:
    """For kube-scheduler's write of `Unschedulable`. The leader settles within a round which pods are hidden.

    A first rejection is hidden ahead of its stand-in, as an autoscaler may look at that very moment.
    """
    if was.is_unschedulable or not is_steered(cluster, pod):
        return False
    if not was.is_hidden:
        return not pod.nominated_node  # autoscalers pass over such a pod anyway
    if any(one.is_unschedulable for one in cluster[StandIns].by_group.get(equivalence_group(cluster, pod), ())):
        return True
    return was.pending is not None and now < was.pending.unscheduled_since + _LONGEST_LEAD


def seeming_room(nodes: Nodes, pod: Pod, fitting: Ints) -> int:
    """How many such pods an autoscaler takes to fit on these rows, which each have room for one."""
    for term in pod.anti_affinity:
        if term.topology_key == HOSTNAME_LABEL and term.label_selector and selects(term.label_selector, pod.labels):
            return len(fitting)
    asked = ((name, amount) for name, amount in pod.resources.requests.items() if amount)
    room = [(nodes.allocatable[name] - nodes.requested[name])[fitting] // amount for name, amount in asked]
    return int(np.maximum(np.min(room, axis=0), 1).sum())

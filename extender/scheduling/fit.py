"""kube-scheduler's own filters, for the tools that have no kube-scheduler to ask."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from extender.base.jit import Ints, Mask
from extender.kube.objects import PodSpec
from extender.scheduling.neighbours import Neighbours
from extender.state import Cluster, Nodes, Pod, Reservation

TAINTED = "node(s) had an untolerated taint, or were cordoned"
UNSELECTED = "node(s) did not match the pod's node selector or affinity"
SKEWED = "node(s) did not meet the pod's topology spread"
SHUNNED = "node(s) did not meet the pod's anti-affinity"
REPELLED = "node(s) were barred by another pod's anti-affinity"
INSUFFICIENT = "node(s) had insufficient "
VOLUME_TOPOLOGY = "volume topology"


def barred(nodes: Nodes, spec: PodSpec) -> Mask:
    return nodes.untolerated(spec.tolerations, "NoSchedule", "NoExecute")


def unselected(nodes: Nodes, spec: PodSpec) -> Mask:
    def build() -> Mask:
        selected = nodes.labels.matching(spec.node_selector)
        return ~(selected & nodes.selected_by(required) if required else selected)

    required = spec.affinity.node_affinity.required
    return nodes.labels.memo((frozenset(spec.node_selector.items()), required), build)


def is_delegated(cluster: Cluster, resource: str) -> bool:
    """Whether a DeviceClass may supply it on a node that does not list it."""
    return any(resource in names for names in cluster.device_classes.values())


def objections(
    cluster: Cluster, pod: Pod, trials: Sequence[Reservation] = (), leaving: Collection[Pod] = ()
) -> Iterator[tuple[str, Mask]]:
    """Each filter's reason and the rows it rejects, in kube-scheduler's order."""
    nodes, spec = cluster.nodes, pod.spec
    yield TAINTED, barred(nodes, spec)
    if spec.node_selector or spec.affinity.node_affinity.required:
        yield UNSELECTED, unselected(nodes, spec)
    if added := cluster.profiles[pod.scheduler].args.added_affinity.required:
        yield UNSELECTED, ~nodes.selected_by(added)
    for resource, amount in pod.resources.requests.items():
        if amount:
            free = nodes.allocatable[resource] - nodes.requested[resource]
            for trial in trials:
                free[trial.rows[0]] -= trial.pod.resources.requests.get(resource, 0)
            short = free < amount
            if resource == "pods" or is_delegated(cluster, resource):  # a hand-written node may leave out the first
                short &= nodes.allocatable[resource] > 0
            yield INSUFFICIENT + resource, short
    if spec.topology_spread_constraints or pod.anti_affinity or cluster.repellers or trials:
        neighbours = Neighbours(cluster, pod, trials, leaving)
        if spec.hard_spread:
            yield from ((SKEWED, rows) for rows in neighbours.skewed(~unselected(nodes, spec), ~barred(nodes, spec)))
        yield from ((SHUNNED, rows) for rows in neighbours.shunned())
        yield from ((REPELLED, rows) for rows in neighbours.repelling())


def first_objections(cluster: Cluster, pod: Pod) -> dict[str, list[int]]:
    """The rejected rows, each under the first reason that applies to it."""
    remaining, by_reason = cluster.nodes.present.copy(), dict[str, list[int]]()
    for reason, refused in objections(cluster, pod):
        if rows := np.flatnonzero(refused & remaining).tolist():
            by_reason.setdefault(reason, []).extend(rows)
        remaining &= ~refused
    return by_reason


def feasible_rows(
    cluster: Cluster, pod: Pod, trials: Sequence[Reservation] = (), leaving: Collection[Pod] = ()
) -> Ints:
    """The nodes that kube-scheduler would offer us."""
    refused = ~cluster.nodes.present
    for _, rows in objections(cluster, pod, trials, leaving):
        refused |= rows
    return np.flatnonzero(~refused)


def has_own_volumes(cluster: Cluster, namespace: str, spec: PodSpec) -> bool:
    """Other than a dataset's: such a volume may be tied to a zone, or fail to be made in one."""
    if any(volume.ephemeral is not None for volume in spec.volumes):
        return True
    return any(f"{namespace}/{name}" not in cluster.pvcs.reachable_anywhere for name in spec.pvc_names)


def not_evaluated(cluster: Cluster, namespace: str, spec: PodSpec) -> list[str]:
    """The pod's hard constraints that `objections` does not cover."""
    containers = (spec.containers or ()) + spec.init_containers
    asked = (name for one in containers for name in (*one.resources.requests, *one.resources.limits))
    uses = {
        "required pod affinity": bool(spec.affinity.pod_affinity.required),
        "host ports": any(port.host_port or spec.host_network for one in containers for port in one.ports),
        VOLUME_TOPOLOGY: has_own_volumes(cluster, namespace, spec),
        "resource claims": bool(spec.resource_claims),
        "devices of a DeviceClass": any(is_delegated(cluster, name) for name in asked),
        "scheduling gates": bool(spec.scheduling_gates),
    }
    return [constraint for constraint, used in uses.items() if used]

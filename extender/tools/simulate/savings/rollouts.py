"""Packing and the spot policy take effect as pods are replaced, so here each workload rolls out once."""

from msgspec.structs import replace

from extender.kube import objects
from extender.kube.objects import Json
from extender.moves.candidate import Candidate
from extender.scheduling import NoPlace, Placement, Terms
from extender.state import ZONE_LABEL, Pod, reduce_pod
from extender.state.nodes.spot import SPOT, SPOT_LABELS, capacity_type_of
from extender.state.pods.pods import REPLICATING_KINDS, REVISION_LABEL
from extender.tools.simulate.savings.sandbox import Sandbox

_NEXT_REVISION = "next"
_ON_SPOT = "stateless-on-spot"
_ON_DEMAND = {"capacityType": "on-demand"}
# As in deploy/examples/cluster-on-spot.yaml.
SPOT_POLICIES: dict[str, Json] = {
    _ON_SPOT: {
        "matchExpressions": [
            {"key": REVISION_LABEL, "operator": "Exists"},
            {"key": "stateful", "operator": "NotIn", "values": ["true"]},
        ],
        "units": [_ON_DEMAND | {"max": "20%"}, {"capacityType": SPOT, "resource": "elastic"}, _ON_DEMAND],
        "whenTryNextUnits": {"policy": "TimeoutOrExceedMax", "timeout": "3m"},
    },
    "stateful-sets-on-demand": {
        "matchExpressions": [{"key": "statefulset.kubernetes.io/pod-name", "operator": "Exists"}],
        "units": [_ON_DEMAND],
    },
    "stateful-on-demand": {"selector": {"stateful": "true"}, "units": [_ON_DEMAND]},
}


def spot_labels_for(node: objects.Node) -> dict[str, str]:
    """Those that would make a node like it a spot node, in its own cloud."""
    labels = node.metadata.labels
    own = {one.key: one.values[0] for one in SPOT_LABELS if one.key in labels or one.cloud in labels}
    return own if capacity_type_of(labels) != SPOT else {}


def _of_next_revision(candidate: Candidate) -> Candidate:
    """Each revision is spread afresh, and has shares of its own."""
    pod, source = candidate.pod, candidate.source
    if not (pod.workload and pod.workload.kind == "Deployment"):
        return candidate
    labels = {**pod.labels, REVISION_LABEL: _NEXT_REVISION}
    owner = objects.Owner("ReplicaSet", f"{pod.workload.name}-{_NEXT_REVISION}", controller=True)
    metadata = replace(source.metadata, labels=labels, owner_references=(owner,))
    return candidate._replace(pod=replace(pod, labels=labels), source=replace(source, metadata=metadata))


def _place(sandbox: Sandbox, candidate: Candidate) -> Placement | NoPlace:
    return candidate.place(
        sandbox.plan(), Terms(), ~sandbox.cluster.nodes.virtual | sandbox.cluster.nodes.mask_of([candidate.pod.node])
    )


def _lacks_spot(placement: Placement | NoPlace) -> bool:
    unit = placement.trial.unit if isinstance(placement, Placement) else None
    return unit is None or unit.position == len(unit.policy.units) - 1


def _place_by_policy(sandbox: Sandbox, candidate: Candidate) -> Placement | NoPlace:
    """A pod of the floor that finds no other node on demand keeps its own, as an autoscaler would buy it another."""
    placement = _place_on_spot(sandbox, candidate)
    if isinstance(placement, Placement) and (unit := placement.trial.unit) and unit.position:
        is_on_demand = capacity_type_of(sandbox.nodes[candidate.pod.node].metadata.labels) != SPOT
        if is_on_demand and unit.policy.has_room(0, placement.trial.pod):
            placement.trial.unit = unit.policy.units[0]
            return placement._replace(node=candidate.pod.node)
    return placement


def _place_on_spot(sandbox: Sandbox, candidate: Candidate) -> Placement | NoPlace:
    """Where spot has no room, it gets a node like the pod's own, or like one in another zone for a hard spread."""
    placement = _place(sandbox, candidate)
    if not _lacks_spot(placement):
        return placement
    others = sandbox.nodes.items() if candidate.source.spec.hard_spread else ()
    by_zone = {node.metadata.labels.get(ZONE_LABEL): name for name, node in others if not node.spec.taints}
    for name in (candidate.pod.node, *by_zone.values()):
        node = sandbox.nodes[name]
        if (labels := spot_labels_for(node)) or capacity_type_of(node.metadata.labels) == SPOT:
            new = sandbox.add_node_like(name, labels)
            if not _lacks_spot(on_new := _place(sandbox, candidate)):
                return on_new
            sandbox.remove_node(new)
    return placement


def _goes_on_spot(sandbox: Sandbox, pod: Pod) -> bool:
    policy = sandbox.cluster.policies.governing(reduce_pod(sandbox.candidate(pod).source, to_place=True))
    return policy is not None and policy.key == _ON_SPOT


def apply_spot_policies(sandbox: Sandbox) -> None:
    """One that the cluster has already stays as it is."""
    for name, spec in SPOT_POLICIES.items():
        if name not in sandbox.cluster.policies.sources:
            sandbox.cluster.set_policy(objects.ClusterResourcePolicy(objects.Metadata(name), spec), sandbox.now)


def roll_out(sandbox: Sandbox, *, only_for_spot: bool = False) -> None:
    """A pod whose replacement finds no node stays."""
    for pod in sandbox.pods():
        is_ours = sandbox.setting.comes_through_us(pod) and pod.namespace != "kube-system"
        is_rolled = is_ours and pod.workload and pod.workload.kind in REPLICATING_KINDS
        is_for_spot = _goes_on_spot(sandbox, pod)
        if is_rolled and sandbox.could_go_elsewhere(pod) and (is_for_spot or not only_for_spot):
            candidate = _of_next_revision(sandbox.candidate(pod))
            if isinstance(placement := (_place_by_policy if is_for_spot else _place)(sandbox, candidate), Placement):
                sandbox.move(candidate, placement)
                sandbox.rolled.add(candidate.pod.key)

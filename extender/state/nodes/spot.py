"""How each cloud says that a node is spot, and that it is about to take one back."""

from collections.abc import Container, Mapping
from typing import Literal, NamedTuple

from extender.kube import objects
from extender.kube.objects import Requirement, Taint
from extender.kube.selectors import satisfies

CapacityType = Literal["spot", "on-demand"]
SPOT: CapacityType = "spot"
ON_DEMAND: CapacityType = "on-demand"
CAPACITY_TYPE = "scheduler-extender/capacity-type"  # a label that only our own model of a node has
Term = tuple[Requirement, ...]


class SpotLabel(NamedTuple):
    key: str
    values: tuple[str, ...]
    cloud: str = ""  # a label that all nodes of its cloud have. Karpenter runs on any.
    is_a_taint: bool = False  # too

    def is_on(self, labels: Mapping[str, str]) -> bool:
        return labels.get(self.key) in self.values

    def is_in_use(self, node_labels: Container[str]) -> bool:
        return not self.cloud or self.cloud in node_labels or self.key in node_labels


_AKS, _GKE = "kubernetes.azure.com/cluster", "cloud.google.com/gke-nodepool"
SPOT_LABELS = (
    SpotLabel("karpenter.sh/capacity-type", ("spot",)),
    SpotLabel("eks.amazonaws.com/capacityType", ("SPOT",), "eks.amazonaws.com/nodegroup"),
    SpotLabel("node.kubernetes.io/lifecycle", ("spot", "Ec2Spot"), "node.kubernetes.io/lifecycle"),  # by convention
    SpotLabel("kubernetes.azure.com/scalesetpriority", ("spot",), _AKS, is_a_taint=True),
    SpotLabel("kubernetes.azure.com/priority", ("spot",), "kubernetes.azure.com/priority"),
    SpotLabel("cloud.google.com/gke-spot", ("true",), _GKE, is_a_taint=True),
    SpotLabel("cloud.google.com/gke-preemptible", ("true",), _GKE, is_a_taint=True),
    SpotLabel(
        "node.alibabacloud.com/spot-strategy", ("SpotAsPriceGo", "SpotWithPriceLimit"), "alibabacloud.com/nodepool-id"
    ),
)
NOTICE_CONDITIONS = "PreemptionScheduled", "InstanceExpired"
_NOTICE_TAINTS = (
    "aws-node-termination-handler/spot-itn",
    "remediator.kubernetes.azure.com/unschedulable",
    "cloud.google.com/impending-node-termination",
)


def capacity_type_of(labels: Mapping[str, str]) -> CapacityType:
    """AKS and GKE put no label on an on-demand node."""
    return SPOT if any(one.is_on(labels) for one in SPOT_LABELS) else ON_DEMAND


def has_notice(node: objects.Node) -> bool:
    is_tainted = any(taint.key in _NOTICE_TAINTS for taint in node.spec.taints)
    return is_tainted or any(one.type in NOTICE_CONDITIONS and one.holds for one in node.status.conditions)


def terms_for(capacity_type: str | None, node_labels: Container[str] | None = None) -> list[Term]:
    """As alternatives of node affinity: for every cloud, or for those that the cluster's label keys show."""
    labels = [one for one in SPOT_LABELS if node_labels is None or one.is_in_use(node_labels)]
    if capacity_type == SPOT:
        return [(Requirement(one.key, "In", one.values),) for one in labels]
    return [tuple(Requirement(one.key, "NotIn", one.values) for one in labels if capacity_type)]


def spot_taints(node_labels: Container[str], selector: Mapping[str, str]) -> list[Taint]:
    """Those that the nodes of a unit with this selector may have, even if none is there yet."""
    is_spot = selector.get(CAPACITY_TYPE) == SPOT or capacity_type_of(selector) == SPOT
    tainting = (one for one in SPOT_LABELS if is_spot and one.is_a_taint)
    possible = (one for one in tainting if one.is_in_use(node_labels) or one.is_on(selector))
    return [Taint(one.key, one.values[0], "NoSchedule") for one in possible]


def excludes(demands: Term, capacity_type: str | None) -> bool:
    """Whether a pod that demands this of a cloud's own label can have no such node."""
    for label in SPOT_LABELS if capacity_type else ():
        for one in (one for one in demands if one.key == label.key):
            if capacity_type == SPOT and not any(satisfies(value, one) for value in label.values):
                return True
            if capacity_type == ON_DEMAND and one.operator == "In" and set(one.values) <= set(label.values):
                return True
    return False

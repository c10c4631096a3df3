"""The taints that a pod must tolerate to reach its policy's spot nodes. The webhook adds the tolerations."""

from msgspec.structs import replace

from extender.kube.objects import Taint, Toleration
from extender.state import Cluster, Pod
from extender.state.nodes.spot import spot_taints


def taints_in_the_way(cluster: Cluster, pod: Pod) -> list[Taint]:
    policy, node_labels = cluster.policies.governing(pod), cluster.nodes.labels.values
    units = (unit for unit in policy.spec.units if unit.can_take_pods) if policy else ()
    taints = dict.fromkeys(taint for unit in units for taint in spot_taints(node_labels, unit.selector))
    return [taint for taint in taints if not any(one.tolerates(taint) for one in pod.spec.tolerations)]


def with_tolerations(cluster: Cluster, pod: Pod) -> Pod:
    """As the webhook would admit it."""
    assert pod.pending
    taints = taints_in_the_way(cluster, pod) if cluster.has_webhook else ()
    if not (added := tuple(Toleration(one.key, "Exists", effect=one.effect) for one in taints)):
        return pod
    return replace(pod, pending=pod.pending._replace(spec=replace(pod.spec, tolerations=pod.spec.tolerations + added)))

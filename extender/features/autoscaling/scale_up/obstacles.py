"""Why a pod can have no stand-in."""

from extender.features.autoscaling.scale_up import causes
from extender.scheduling import fit
from extender.state import HOSTNAME_LABEL, Cluster, Pod

EXPENDABLE_BELOW = -10  # Cluster Autoscaler buys no node for such a priority
MOST_TERMS = 256


class Inexpressible(Exception):
    """Says why no stand-in can ask for the pod."""


class NotYet(Inexpressible):
    """One may be able to in a moment, so the pod's units may still grow."""


def lasting_obstacle(cluster: Cluster, pod: Pod) -> str:
    """One that the pod's spec and labels make."""
    for unknown in fit.not_evaluated(cluster, pod.namespace, pod.spec):
        if unknown != fit.VOLUME_TOPOLOGY:
            return f"it uses {unknown}"
    if sum(one.topology_key != HOSTNAME_LABEL for one in pod.spec.hard_spread) > 1:
        return "it has more than one DoNotSchedule spread besides that over hostnames"
    if pod.priority < EXPENDABLE_BELOW:
        return f"its priority is below {EXPENDABLE_BELOW}"
    if (policy := cluster.policies.governing(pod)) and policy.missing_labels(pod):
        return "it lacks a label in matchLabelKeys"
    return ""


def check(cluster: Cluster, pod: Pod) -> None:
    """Raises Inexpressible."""
    if obstacle := lasting_obstacle(cluster, pod):
        raise Inexpressible(obstacle)
    if cause := causes.apart_from_nodes(pod):
        raise NotYet(f"no new node would help it: {cause}")

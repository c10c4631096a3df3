"""Mistakes in how a pod and its policy are set up, for events and for `explain`."""

from collections.abc import Iterator

import numpy as np

from extender.kube.selectors import selects
from extender.scheduling import fit
from extender.scheduling.evaluation import Evaluation
from extender.scheduling.neighbours import Neighbours
from extender.scheduling.units import Outcome, unit_nodes
from extender.state import SAMPLED_SUFFIX, Cluster, Pod, Policy

INVALID_POLICY = "InvalidResourcePolicy"


def _spread_beyond_units(cluster: Cluster, policy: Policy, pod: Pod) -> str | None:
    """The key of a spread whose emptiest domain has no node of any unit, and so can never fill."""
    if not pod.spec.hard_spread:
        return None
    nodes, neighbours = cluster.nodes, Neighbours(cluster, pod, (), ())
    in_units = np.any([unit_nodes(nodes, unit) for unit in policy.spec.units], axis=0)
    for one in pod.spec.hard_spread:
        counted, in_domain = neighbours.census(one, ~fit.unselected(nodes, pod.spec), ~fit.barred(nodes, pod.spec))
        by_node = in_domain[nodes.labels.codes(one.topology_key)]
        within, beyond = by_node[counted & in_units], by_node[counted & ~in_units]
        if len(within) and len(beyond) and within.min() - beyond.min() >= one.max_skew:
            return one.topology_key
    return None


def warnings_about(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """The reason and the message of each."""
    policy, pod, cluster = evaluation.policy, evaluation.context.pod, evaluation.context.cluster
    for name, invalid in cluster.policies.invalid.get(pod.namespace, {}).items():
        if selects(invalid.selector, pod.labels):
            yield INVALID_POLICY, f"ResourcePolicy {name} does not apply: {invalid.error:.800}"
    if policy is None:
        return
    if others := [
        one for one in cluster.policies.matching(pod.namespace, pod.labels)[1:] if one.namespace == policy.namespace
    ]:
        names = ", ".join(other.name for other in others[:10])
        why = "the most specific selector wins, then the oldest"
        yield "MultipleResourcePolicies", f"{policy.title} applies, and not {names}: {why}"
    if pod.spec.scheduler_name.endswith(SAMPLED_SUFFIX):
        yield (
            "SampledProfile",
            f"The profile {pod.spec.scheduler_name} offers only a sample of the nodes, so "
            f"{policy.title} may skip a unit with room; use {pod.spec.scheduler_name.removesuffix(SAMPLED_SUFFIX)}",
        )
    if missing := policy.missing_labels(pod):
        yield "MissingLabel", f"{policy.title} needs the pod to have the label {', '.join(missing)}"
    nodes = cluster.nodes
    if evaluation.is_rejected and (key := _spread_beyond_units(cluster, policy, pod)):
        yield (
            "SpreadBeyondUnits",
            f"The pod's DoNotSchedule spread over {key} counts nodes outside the units of "
            f"{policy.title}, where it may not go; the webhook has not given it the units as node affinity",
        )
    for unit, outcome in zip(policy.units, evaluation.choice.outcomes, strict=False):
        if unit.spec.is_virtual and outcome in (Outcome.NO_FIT, Outcome.WAITING):
            members = unit_nodes(nodes, unit.spec)
            if members.any() and fit.barred(nodes, pod.spec)[members].all():
                taints = ", ".join(nodes.details[int(members.argmax())].taints)
                yield (
                    "MissingToleration",
                    f"Unit {unit.position + 1} of {policy.title} is out of reach: "
                    f"the pod has no toleration for the virtual node's taint ({taints})",
                )

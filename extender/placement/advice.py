"""Mistakes in how a pod and its policy are set up, for events and for `explain`."""

from collections.abc import Iterator

from extender.config import SAMPLED_SUFFIX
from extender.placement import fit
from extender.placement.evaluation import Evaluation
from extender.placement.units import Outcome, unit_nodes


def warnings_about(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """The reason and the message of each."""
    policy, pod, cluster = evaluation.policy, evaluation.view.pod, evaluation.view.cluster
    if policy is None:
        return
    if others := cluster.policies.matching(pod.namespace, pod.labels)[1:]:
        names = ", ".join(other.name for other in others[:10])
        yield (
            "MultipleResourcePolicies",
            f"ResourcePolicy {policy.name} applies, and not {names}: the most specific selector wins, then the oldest",
        )
    if pod.spec.scheduler_name.endswith(SAMPLED_SUFFIX):
        yield (
            "SampledProfile",
            f"The profile {pod.spec.scheduler_name} offers only a sample of the nodes, so ResourcePolicy "
            f"{policy.name} may skip a unit with room; use {pod.spec.scheduler_name.removesuffix(SAMPLED_SUFFIX)}",
        )
    if missing := policy.missing_labels(pod):
        yield (
            "MissingLabel",
            f"ResourcePolicy {policy.name} needs the pod to have the label {', '.join(missing)}",
        )
    nodes = cluster.nodes
    for seat, outcome in zip(policy.seats, evaluation.choice.outcomes, strict=False):
        if seat.unit.is_virtual and outcome in (Outcome.NO_FIT, Outcome.WAITING):
            members = unit_nodes(nodes, seat.unit)
            if members.any() and fit.barred(nodes, pod.spec)[members].all():
                taints = ", ".join(nodes.details[int(members.argmax())].taints)
                yield (
                    "MissingToleration",
                    f"Unit {seat.position + 1} of ResourcePolicy {policy.name} is out of reach: "
                    f"the pod has no toleration for the virtual node's taint ({taints})",
                )

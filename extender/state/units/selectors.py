"""A pod's own choice of nodes, held against a unit's."""

from collections.abc import Mapping

from extender.kube.objects import LabelSelector, PodSpec
from extender.kube.selectors import allows, requirements_of
from extender.state.nodes import spot
from extender.state.pods.pods import Pod
from extender.state.units.policy_spec import PolicySpec, Unit


def rules_out(spec: PodSpec, unit: Unit) -> bool:
    """Whether the pod's own selector or affinity contradicts the unit's, so that no new node could do either."""
    own, required = requirements_of(LabelSelector(spec.node_selector)), spec.affinity.node_affinity.required
    terms = (own + term.match_expressions for term in required.node_selector_terms) if required else [own]
    return not any(allows(term, unit.node_selector) and not spot.excludes(term, unit.capacity_type) for term in terms)


def rules_out_all(pod: Pod, policy: PolicySpec, virtual_nodes: Mapping[str, str]) -> bool:
    """Known only while it awaits a node. Affinity that we gave it is not its own choice."""
    if not pod.pending or pod.pending.unit_affinity:
        return False
    spec = pod.spec
    if not (spec.node_selector or spec.affinity.node_affinity.required):
        return False
    wants_virtual = virtual_nodes.items() <= spec.node_selector.items()
    units = (
        one for one in policy.units if not wants_virtual or one.is_virtual or not (one.resource or one.capacity_type)
    )
    return all(rules_out(spec, one) for one in units)

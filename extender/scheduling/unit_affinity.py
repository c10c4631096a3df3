"""A policy's units as node affinity. kube-scheduler would otherwise count nodes outside them in a hard spread."""

from collections.abc import Iterator, Sequence
from itertools import product

import msgspec
from msgspec.structs import replace

from extender.kube import objects
from extender.kube.objects import NodeSelector, NodeSelectorTerm, Requirement
from extender.state import Cluster, Pod
from extender.state.nodes.spot import CAPACITY_TYPE, ON_DEMAND, SPOT, Term, terms_for

Selectors = tuple[dict[str, str], ...]  # none stands for any node


def _terms_of(selector: dict[str, str]) -> list[Term]:
    stated = tuple(Requirement(key, "In", (value,)) for key, value in selector.items() if key != CAPACITY_TYPE)
    return [stated + term for term in terms_for(selector.get(CAPACITY_TYPE))]


def _either_type(selectors: list[dict[str, str]]) -> Iterator[dict[str, str]]:
    """Units that differ only in their capacity type together take all such nodes."""
    for one in selectors:
        has_both = all(one | {CAPACITY_TYPE: kind} in selectors for kind in (SPOT, ON_DEMAND))
        yield {key: value for key, value in one.items() if not (has_both and key == CAPACITY_TYPE)}


class Note(objects.Struct):
    """Kept in an annotation, as a pod's affinity can be neither changed nor taken apart later."""

    units: Selectors = ()
    own: NodeSelector | None = None

    def required(self) -> NodeSelector | None:
        terms = [term for one in self.units for term in _terms_of(one)]
        return also_requiring(self.own, terms) if terms else self.own

    def reaches_beyond(self, other: "Note") -> bool:
        def is_within(selector: dict[str, str]) -> bool:
            return any(one.items() <= selector.items() for one in other.units)

        return bool(other.units) and not all(map(is_within, self.units or [{}]))


def also_requiring(own: NodeSelector | None, alternatives: Sequence[tuple[Requirement, ...]]) -> NodeSelector:
    """Terms are ORed, so appending one would loosen the pod's own. Each term gains the demand instead."""
    if own is None or not own.node_selector_terms:
        return NodeSelector(tuple(map(NodeSelectorTerm, alternatives)))
    terms = [term for term in own.node_selector_terms if term.match_expressions or term.match_fields]
    if all(any(set(one) <= set(term.match_expressions) for one in alternatives) for term in terms):
        return own
    pairs = product(terms, alternatives)
    return NodeSelector(tuple(replace(term, match_expressions=term.match_expressions + one) for term, one in pairs))


def given(pod: Pod) -> Note:
    """A note counts only if it describes the pod's affinity, as it may have been copied from another pod."""
    assert pod.pending
    required = pod.spec.affinity.node_affinity.required
    try:
        note = msgspec.json.decode(pod.pending.unit_affinity or "{}", type=Note)
    except (ValueError, RecursionError):
        note = Note()
    return note if note.required() == required else Note(own=required)


def due(cluster: Cluster, pod: Pod) -> Note:
    """What the pod would be given now."""
    own, is_wanted = given(pod).own, cluster.config.webhook.unit_affinity
    if is_wanted is None:
        is_wanted = any(one.node_affinity_policy == "Honor" for one in pod.spec.hard_spread)
    if not is_wanted or (policy := cluster.policies.governing(pod)) is None:
        return Note(own=own)
    virtual, units = cluster.config.policy.virtual_node_selector, policy.spec.units
    selectors = [(virtual if one.is_virtual else {}) | one.selector for one in units if one.can_take_pods]
    distinct = sorted({tuple(sorted(one.items())) for one in _either_type(selectors)})
    return Note(tuple(map(dict, distinct)) if all(distinct) else (), own)


def noted(pod: Pod, note: Note) -> Pod:
    """The pod with that note, and the affinity that goes with it."""
    assert pod.pending
    if note == given(pod):
        return pod
    affinity = pod.spec.affinity
    affinity = replace(affinity, node_affinity=replace(affinity.node_affinity, required=note.required()))
    text = msgspec.json.encode(note).decode() if note.units else ""
    return replace(pod, pending=pod.pending._replace(spec=replace(pod.spec, affinity=affinity), unit_affinity=text))

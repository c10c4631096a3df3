"""Where the bound pods are: by their labels, by the pods that they want near or far, and by their host ports."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from extender.base.jit import Ints
from extender.kube.objects import LabelSelector, PodAffinityTerm, PodSpec, Requirement
from extender.kube.selectors import satisfies, selects
from extender.state import Pod
from extender.state.pods.spread import count_row

Label = tuple[str, str]

_REQUIRED_AFFINITY_WEIGHT = 1  # kube-scheduler's hardPodAffinityWeight


class Likeness(NamedTuple):
    """All that a selector can tell of a pod. Replicas have the same."""

    namespace: str
    labels: frozenset[Label]

    @classmethod
    def of(cls, pod: Pod) -> Self:
        return cls(pod.namespace, frozenset(pod.labels.items()))


class Query(NamedTuple):
    namespaces: tuple[str, ...] | None  # None for all
    requirements: tuple[Requirement, ...]

    @classmethod
    def of(cls, selector: LabelSelector, namespaces: tuple[str, ...] | None) -> Self:
        equal = (Requirement(key, "In", (value,)) for key, value in selector.match_labels.items())
        return cls(namespaces, (*equal, *selector.match_expressions))

    @property
    def needed_labels(self) -> list[Label]:
        return [(one.key, one.values[0]) for one in self.requirements if one.operator == "In" and len(one.values) == 1]

    def matches(self, namespace: str, labels: Mapping[str, str]) -> bool:
        is_in_scope = self.namespaces is None or namespace in self.namespaces
        return is_in_scope and all(satisfies(labels.get(one.key), one) for one in self.requirements)


class Wish(NamedTuple):
    """To share a domain with some pods; or with a negative weight, not to."""

    query: Query
    topology_key: str
    weight: int


def weighted_terms(spec: PodSpec) -> list[tuple[PodAffinityTerm, int]]:
    """Of its preferred pod affinity. Anti-affinity weighs negatively."""
    sides = (spec.affinity.pod_affinity, 1), (spec.affinity.pod_anti_affinity, -1)
    return [(one.pod_affinity_term, sign * one.weight) for side, sign in sides for one in side.preferred]


def host_ports(spec: PodSpec) -> set[int]:
    lasting = (*(spec.containers or ()), *(one for one in spec.init_containers if one.is_sidecar))
    return {port.host_port for container in lasting for port in container.ports if port.host_port}


def looks_at_other_pods(spec: PodSpec) -> bool:
    """In a way that only a census can answer."""
    has_soft_spread = len(spec.topology_spread_constraints) > len(spec.hard_spread)
    return bool(has_soft_spread or weighted_terms(spec) or spec.affinity.pod_affinity.required or host_ports(spec))


class Census:
    """Indexed by label, so that a placement costs as much as the pods that concern it, and not as the cluster."""

    def __init__(self, namespaces: Mapping[str, Mapping[str, str]]) -> None:
        self._namespaces = namespaces  # their labels
        self._pods: dict[Likeness, array[int]] = {}  # a row for each pod
        self._with_label: dict[Label, set[Likeness]] = defaultdict(set)
        self._wishes: dict[Label | None, dict[Wish, array[int]]] = defaultdict(dict)  # by a label that they need
        self._ports: dict[int, array[int]] = {}

    def query_of(self, term: PodAffinityTerm, own_namespace: str) -> Query:
        """Where the files hold no Namespace, a namespace selector is taken to match."""
        if term.label_selector is None:
            return Query((), ())
        if (selector := term.namespace_selector) is None:
            return Query.of(term.label_selector, term.namespaces or (own_namespace,))
        if not self._namespaces or selector == LabelSelector():
            return Query.of(term.label_selector, None)
        selected = (name for name, labels in self._namespaces.items() if selects(selector, labels))
        return Query.of(term.label_selector, (*term.namespaces, *selected))

    def wishes_of(self, namespace: str, weighted: Iterable[tuple[PodAffinityTerm, int]]) -> list[Wish]:
        return [Wish(self.query_of(term, namespace), term.topology_key, weight) for term, weight in weighted]

    def count(self, pod: Pod, spec: PodSpec, sign: int) -> None:
        """Add a bound pod, or with a `sign` of -1 take it out."""
        likeness = Likeness.of(pod)
        count_row(self._pods, likeness, pod.row, sign)
        for label in likeness.labels:
            (self._with_label[label].add if likeness in self._pods else self._with_label[label].remove)(likeness)
        required = ((term, _REQUIRED_AFFINITY_WEIGHT) for term in spec.affinity.pod_affinity.required)
        for wish in self.wishes_of(pod.namespace, (*weighted_terms(spec), *required)):
            count_row(self._wishes[next(iter(wish.query.needed_labels), None)], wish, pod.row, sign)
        for port in host_ports(spec):
            count_row(self._ports, port, pod.row, sign)

    def matching(self, *queries: Query) -> Ints:
        """The row of each pod that matches them all."""
        narrowed = [self._with_label.get(label, set()) for query in queries for label in query.needed_labels]
        found = array("i")
        for likeness in min(narrowed, key=len) if narrowed else self._pods:
            labels = dict(likeness.labels)
            if all(query.matches(likeness.namespace, labels) for query in queries):
                found += self._pods[likeness]
        return np.array(found, np.int64)

    def wishes_about(self, pod: Pod) -> Iterator[tuple[Wish, Ints]]:
        """Each with the rows of the pods that have it."""
        for label in (None, *pod.labels.items()):
            for wish, rows in self._wishes.get(label, {}).items():
                if wish.query.matches(pod.namespace, pod.labels):
                    yield wish, np.array(rows, np.int64)

    def holding(self, port: int) -> Ints:
        return np.array(self._ports.get(port, ()), np.int64)

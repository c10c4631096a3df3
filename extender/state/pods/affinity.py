"""The pod affinity terms that kube-scheduler scores: a pod's preferred ones, and its required affinity."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from extender.kube import objects
from extender.kube.selectors import Selector, allows, matches, requirements_of

NAMESPACE_LABEL = "kubernetes.io/metadata.name"  # the API server puts it on each namespace


class AffinityTerm(NamedTuple):
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None
    topology_key: str
    weight: int | None  # below 0 for anti-affinity. None if it is required, as the profile then gives the weight.

    def covers(self, namespace: str, namespace_labels: Mapping[str, Mapping[str, str]]) -> bool:
        """Where no Namespace has been read, any labels are taken to match."""
        if self.namespace_selector is None or namespace in self.namespaces:
            return namespace in self.namespaces
        if not namespace_labels:
            return allows(self.namespace_selector, {NAMESPACE_LABEL: namespace})
        return matches(self.namespace_selector, {**namespace_labels.get(namespace, {}), NAMESPACE_LABEL: namespace})


@lru_cache(maxsize=8192)
def _shared(*terms: AffinityTerm) -> tuple[AffinityTerm, ...]:
    return terms


def affinity_terms(namespace: str, affinity: objects.Affinity) -> tuple[AffinityTerm, ...]:
    near, apart = affinity.pod_affinity, affinity.pod_anti_affinity
    weighted: list[tuple[objects.PodAffinityTerm, int | None]] = [(term, None) for term in near.required]
    weighted += [(one.pod_affinity_term, one.weight) for one in near.preferred]
    weighted += [(one.pod_affinity_term, -one.weight) for one in apart.preferred]
    terms = []
    for term, weight in weighted:
        if term.label_selector is not None:  # otherwise it selects no pod
            among = None if term.namespace_selector is None else requirements_of(term.namespace_selector)
            namespaces = term.namespaces or ((namespace,) if among is None else ())
            terms.append(
                AffinityTerm(requirements_of(term.label_selector), namespaces, among, term.topology_key, weight)
            )
    return _shared(*terms)

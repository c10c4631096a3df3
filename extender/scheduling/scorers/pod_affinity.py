"""InterPodAffinity: the pod's preferred terms about other pods, and their terms about it."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from extender.base.jit import Ints, kernel, unsigned
from extender.kube.selectors import matches
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import ScorePlugin
from extender.state.pods.affinity import AffinityTerm


@kernel
def _add(rows: Ints, domains: Ints, pods: Ints, weight: int, points: Ints) -> None:
    in_domain = np.zeros(domains.max() + 1, np.int64)
    for row in range(len(pods)):
        if pods[row] and domains[row]:  # the nodes without the label are no domain
            in_domain[domains[row]] += pods[row]
    for index in range(len(rows)):
        points[index] += weight * in_domain[unsigned(domains[unsigned(rows[index])])]


@kernel
def _normalize(points: Ints) -> None:
    least, span = points.min(), max(points.max() - points.min(), 1)
    for index in range(len(points)):
        points[index] = int(100 * ((points[index] - least) / span))


def selected_by(context: SchedulingContext, *terms: AffinityTerm) -> Ints:
    """By row, the pods that match all of these."""
    cluster, selector = context.cluster, tuple(one for term in terms for one in term.selector)
    inhabited = (
        {*cluster.pod_index.namespaces, context.pod.namespace} if terms[0].namespace_selector is not None else ()
    )
    names = {
        name for name in inhabited or terms[0].namespaces if all(one.covers(name, cluster.namespaces) for one in terms)
    }
    return context.pods_by_row(names, selector, with_terminating=True)


def _terms_about(context: SchedulingContext) -> Iterator[tuple[AffinityTerm, Ints]]:
    """Each with the pods that have it, by row."""
    pod, namespaces = context.pod, context.cluster.namespaces
    for term, rows in context.cluster.pod_index.terms_selecting(pod):
        if term.covers(pod.namespace, namespaces):
            yield term, context.by_row(rows)
    supposed: dict[AffinityTerm, Ints] = {}
    for reservation, sign in context.changes():
        for term in reservation.pod.affinity_terms:
            if term not in supposed and matches(term.selector, pod.labels) and term.covers(pod.namespace, namespaces):
                supposed[term] = context.by_row(())
            if term in supposed:
                supposed[term][reservation.rows[0]] += sign
    yield from supposed.items()


class InterPodAffinity(ScorePlugin, frozen=True):
    name = "pod affinity"
    plugin = "InterPodAffinity"

    terms: list[tuple[AffinityTerm, Ints]]  # each with the pods that it counts, by row

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        affinity = context.pod.spec.affinity
        has_own = affinity.pod_affinity.preferred or affinity.pod_anti_affinity.preferred
        if context.profile.args.ignore_preferred_terms_of_existing_pods and not has_own:
            return None
        terms = [(term, selected_by(context, term)) for term in context.pod.affinity_terms if term.weight]
        terms += _terms_about(context)
        return cls(terms) if terms else None

    @property
    def is_preference(self) -> bool:
        return True

    def normalized(self, context: SchedulingContext, rows: Ints) -> Ints:
        points, labels = np.zeros(len(rows), np.int64), context.cluster.nodes.labels
        for term, pods in self.terms:
            weight = context.profile.args.hard_pod_affinity_weight if term.weight is None else term.weight
            _add(rows, labels.codes(term.topology_key), pods, min(max(weight, -100), 100), points)
        _normalize(points)
        return points

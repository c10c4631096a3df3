"""kube-scheduler's filters that turn on other pods: required anti-affinity and DoNotSchedule spread."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from extender.base.jit import Floats, Ints, Mask
from extender.kube.objects import LabelSelector, PodAffinityTerm, SpreadConstraint
from extender.kube.selectors import satisfies, selects
from extender.state import Cluster, Pod, Reservation
from extender.state.pods.affinity import NAMESPACE_LABEL


def covers(cluster: Cluster, owner: Pod, term: PodAffinityTerm, namespace: str) -> bool | None:
    """Whether the term is about the pods of that namespace. None if that turns on labels that we have not read."""
    if (selector := term.namespace_selector) is None or namespace in term.namespaces:
        return namespace in (term.namespaces or [owner.namespace])
    if (labels := cluster.namespaces.get(namespace)) is not None:
        return selects(selector, labels | {NAMESPACE_LABEL: namespace})
    answers = [namespace == value if key == NAMESPACE_LABEL else None for key, value in selector.match_labels.items()]
    answers += [satisfies(namespace, one) if one.key == NAMESPACE_LABEL else None for one in selector.match_expressions]
    return False if False in answers else None if None in answers else True


def shunning(cluster: Cluster, owner: Pod, namespace: str, labels: Mapping[str, str]) -> Iterator[str]:
    """The topology keys over which the owner keeps away from such a pod, or may do."""
    for term in owner.anti_affinity:
        is_selected = term.label_selector and selects(term.label_selector, labels)
        if is_selected and covers(cluster, owner, term, namespace) is not False:
            yield term.topology_key


class Neighbours:
    """The pods around one that is to be placed, supposing the trial reservations bound and some pods terminating."""

    def __init__(self, cluster: Cluster, pod: Pod, trials: Sequence[Reservation], leaving: Collection[Pod]) -> None:
        self._cluster = cluster
        self._pod = pod
        self._planned = [(trial.pod, int(trial.rows[0])) for trial in trials]
        self._leaving = leaving

    def _is_gone(self, other: Pod) -> bool:
        """A StatefulSet makes a new pod only once the old one has gone. Other owners do not wait."""
        is_awaited = other in self._leaving and other.key == self._pod.key
        is_awaited = is_awaited and other.workload is not None and other.workload.kind == "StatefulSet"
        return is_awaited or other.uid == self._pod.uid

    def _matching(self, namespaces: Collection[str], selector: LabelSelector) -> Iterator[tuple[Pod, int]]:
        bound = ((other, other.row) for name in namespaces for other in self._cluster.pods_in.get(name, ()))
        planned = (pair for pair in self._planned if pair[0].namespace in namespaces)
        known: dict[int, bool] = {}  # replicas share one set of labels
        for pairs in (bound, planned):
            for other, row in pairs:
                if (is_match := known.get(id(other.labels))) is None:
                    is_match = known[id(other.labels)] = selects(selector, other.labels)
                if is_match and not self._is_gone(other):
                    yield other, row

    def _domains_of(self, key: str, rows: Iterable[int]) -> Mask:
        return self._cluster.nodes.labels.sharing(key, np.fromiter(rows, np.int64))

    def repelling(self) -> Iterator[Mask]:
        """The nodes that other pods' anti-affinity bars."""
        for alike in self._cluster.repellers.values():
            for key in self._repelled_over(next(iter(alike))):
                yield self._domains_of(key, (other.row for other in alike if not self._is_gone(other)))
        for other, row in self._planned:
            for key in () if self._is_gone(other) else self._repelled_over(other):
                yield self._domains_of(key, [row])

    def _repelled_over(self, other: Pod) -> Iterator[str]:
        return shunning(self._cluster, other, self._pod.namespace, self._pod.labels)

    def _namespaces(self, term: PodAffinityTerm) -> Collection[str]:
        if term.namespace_selector is None:
            return term.namespaces or [self._pod.namespace]
        inhabited = {*self._cluster.pods_in, *(other.namespace for other, _ in self._planned)}
        return {name for name in inhabited if covers(self._cluster, self._pod, term, name) is not False}

    def shunned(self) -> Iterator[Mask]:
        """The nodes that the pod's own anti-affinity bars."""
        for term in self._pod.anti_affinity:
            if term.label_selector:
                found = self._matching(self._namespaces(term), term.label_selector)
                yield self._domains_of(term.topology_key, (row for _, row in found))

    def census(self, one: SpreadConstraint, selected: Mask, tolerated: Mask) -> tuple[Mask, Floats]:
        """The nodes that a spread counts, and its pods by domain. The masks are of node affinity and tolerations."""
        nodes = self._cluster.nodes
        labelled = np.all([nodes.labels.codes(each.topology_key) > 0 for each in self._pod.spec.hard_spread], axis=0)
        counted = nodes.present & labelled & (selected | (one.node_affinity_policy != "Honor"))
        counted &= tolerated | (one.node_taints_policy != "Honor")
        on_node = self._staying(one.selector_for(self._pod.labels)) * counted
        return counted, np.bincount(nodes.labels.codes(one.topology_key), on_node).astype(np.float64)

    def skewed(self, selected: Mask, tolerated: Mask) -> Iterator[Mask]:
        """The nodes that the pod's spread bars."""
        for one in self._pod.spec.hard_spread:
            counted, in_domain = self.census(one, selected, tolerated)
            domains, selector = self._cluster.nodes.labels.codes(one.topology_key), one.selector_for(self._pod.labels)
            eligible = np.unique(domains[counted])
            fewest = in_domain[eligible].min() if len(eligible) >= max(one.min_domains, 1) else 0
            itself = selector is not None and selects(selector, self._pod.labels)
            yield (domains == 0) | (in_domain[domains] + itself - fewest > one.max_skew)

    def _staying(self, selector: LabelSelector | None) -> Ints:
        """By row. kube-scheduler counts no pod for an empty selector."""
        rows = []
        if selector and (selector.match_labels or selector.match_expressions):
            found = self._matching([self._pod.namespace], selector)
            rows = [row for other, row in found if not (other.terminating or other in self._leaving)]
        return np.bincount(np.array(rows, np.int64), minlength=self._cluster.rows.capacity)

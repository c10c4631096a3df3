"""Where the pods are, bound or reserved: by their peers, by their labels, and by their affinity terms.

A question then costs as much as the pods that concern it, and not as the cluster. Each answer has a row for each pod.
Pods and reservations keep their rows from being released, so nothing here outlasts a row.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from extender.kube.selectors import Label, Selector, matches, needed_labels
from extender.state.nodes.rows import count_row
from extender.state.pods.affinity import AffinityTerm
from extender.state.pods.pods import Pod, Workload

# These differ from pod to pod, so the index leaves them out.
ORDINAL_LABELS = frozenset(
    ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index")
)

G = TypeVar("G")
K = TypeVar("K")
_Place = tuple[str | None, Label | None]  # a namespace and a label; None for any


@dataclass(slots=True, eq=False)
class _Alike:
    """The pods of a namespace that have the same labels."""

    labels: Mapping[str, str]
    terminating: bool
    rows: "array[int]"


def _place_of(term: AffinityTerm) -> _Place:
    has_one_namespace = term.namespace_selector is None and len(term.namespaces) == 1
    return term.namespaces[0] if has_one_namespace else None, next(iter(needed_labels(term.selector)), None)


def _count_in(groups: "dict[G, dict[K, array[int]]]", group: G, key: K, row: int, sign: int) -> None:
    count_row(rows := groups.setdefault(group, {}), key, row, sign)
    if not rows:
        del groups[group]


class PodIndex:
    def __init__(self) -> None:
        self.replicas: dict[Workload, dict[str | None, array[int]]] = {}  # by revision; none is terminating
        self._alike: dict[tuple[object, ...], _Alike] = {}
        self._labelled: dict[str, dict[Label | None, list[_Alike]]] = {}  # by namespace; None lists all
        self._terms: dict[_Place, dict[AffinityTerm, array[int]]] = {}

    @property
    def namespaces(self) -> Iterable[str]:
        return self._labelled.keys()

    def count(self, pod: Pod, row: int, sign: int) -> None:
        """Add a pod, or with a `sign` of -1 take it out."""
        if pod.peers and not pod.terminating:
            _count_in(self.replicas, *pod.peers, row, sign)
        self._count_labels(pod, row, sign)
        for term in pod.affinity_terms:
            _count_in(self._terms, _place_of(term), term, row, sign)

    def _count_labels(self, pod: Pod, row: int, sign: int) -> None:
        labels = pod.labels
        if not ORDINAL_LABELS.isdisjoint(labels):
            labels = {key: value for key, value in labels.items() if key not in ORDINAL_LABELS}
        key = pod.namespace, pod.terminating, *labels, *labels.values()
        if (alike := self._alike.get(key)) is None:
            alike = self._alike[key] = _Alike(labels, pod.terminating, array("i"))
            for label in (None, *labels.items()):
                self._labelled.setdefault(pod.namespace, {}).setdefault(label, []).append(alike)
        (alike.rows.append if sign > 0 else alike.rows.remove)(row)
        if not alike.rows:
            del self._alike[key]
            labelled = self._labelled[pod.namespace]
            for label in (None, *labels.items()):
                labelled[label].remove(alike)
                if not labelled[label]:
                    del labelled[label]
            if not labelled:
                del self._labelled[pod.namespace]

    def matching(self, namespaces: Iterable[str], selector: Selector, *, with_terminating: bool) -> "array[int]":
        """The selector must not turn on ORDINAL_LABELS."""
        found, needed = array("i"), (None, *needed_labels(selector))
        for labelled in filter(None, map(self._labelled.get, namespaces)):
            for alike in min((labelled.get(label, []) for label in needed), key=len):
                if (with_terminating or not alike.terminating) and matches(selector, alike.labels):
                    found += alike.rows
        return found

    def terms_selecting(self, pod: Pod) -> Iterator[tuple[AffinityTerm, "array[int]"]]:
        """By its labels, each with the pods that have it. A term may yet be about other namespaces."""
        for namespace in (pod.namespace, None) if self._terms else ():
            for label in (None, *pod.labels.items()):
                for term, rows in self._terms.get((namespace, label), {}).items():
                    if matches(term.selector, pod.labels):
                        yield term, rows

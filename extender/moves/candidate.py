"""A pod that might be moved, and a planned move."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from extender.base.jit import Ints
from extender.kube import objects
from extender.scheduling import unit_affinity
from extender.state.cluster import Cluster
from extender.state.nodes.nodes import Nodes
from extender.state.pods.pods import PREVIOUS_LABELS, Marks, Pod, noted_labels, reduce_pod
from extender.state.units.policy import Seat, wanted_marks
from extender.state.volumes.pvcs import reach_of


class Candidate(NamedTuple):
    pod: Pod
    source: objects.Pod  # the whole object, as our record of a bound pod has no spec
    load: tuple[float, float]
    volumes: Mapping[str, objects.PersistentVolume] = {}  # by PVC name; those that could be read

    def within_reach(self, nodes: Nodes, rows: Ints) -> Ints:
        """Those that can use its volumes."""
        for selector in (one for volume in self.volumes.values() for one in reach_of(volume)):
            rows = rows[nodes.selected_by(selector)[rows]]
        return rows

    def replacement(self, cluster: Cluster, seat: Seat | None, now: float) -> Pod:
        """The pod that its owner would create in its place."""
        labels = seat.policy.own_labels(seat.position, self.pod.labels) if seat else self.pod.labels
        noted = noted_labels(self.source.metadata.annotations.get(PREVIOUS_LABELS, ""))
        new = msgspec.structs.replace(
            reduce_pod(self.source, to_place=True),
            uid=f"replacement of {self.pod.uid}",
            labels={**labels, **{key: value for key, value in noted.items() if value is not None}},
            marks=Marks(None, None, None),
            created=now,
        )
        # Only a note shows that the webhook sees this workload.
        return unit_affinity.noted(new, unit_affinity.due(cluster, new)) if unit_affinity.given(new).units else new


class Plan(NamedTuple):
    candidate: Candidate
    replacement: Pod
    destination: str
    seat: Seat | None


Finder = Callable[[Candidate, list[Plan]], Plan | None]  # a destination, given other moves to be made first


def importance(pod: Pod) -> tuple[int, int, int]:
    """Lowest goes first: priority, then QoS class, then the deletion cost that the user set."""
    cost = 0
    with suppress(ValueError):
        cost = int(wanted_marks(pod, None).cost or 0)
    return pod.priority, pod.demand.qos_rank, cost

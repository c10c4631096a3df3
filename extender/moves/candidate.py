"""A pod that might be moved."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from extender.base.jit import Mask
from extender.kube import objects
from extender.scheduling import NoPlace, Placement, Replaced, Terms, WhatIf, unit_affinity
from extender.state import Cluster, Pod, PolicyUnit, reach_of, reduce_pod, wanted_annotations
from extender.state.pods.pods import PREVIOUS_LABELS, UnitAnnotations, noted_labels


class Candidate(NamedTuple):
    pod: Pod
    source: objects.Pod  # the whole object, as our record of a bound pod has no spec
    load: tuple[float, float]
    volumes: Mapping[str, objects.PersistentVolume] = {}  # by PVC name; those that could be read

    def place(
        self, plan: WhatIf, terms: Terms, among: Mask, avoiding: Mask | None = None, move: Replaced | None = None
    ) -> Placement | NoPlace:
        """Its replacement, on a node that can use its volumes."""
        cluster = plan.cluster
        for selector in (one for volume in self.volumes.values() for one in reach_of(volume)):
            among = among & cluster.nodes.selected_by(selector)
        unit = cluster.policies.scale_in_unit(cluster.pods.get(self.pod.uid, self.pod))
        new = self._replacement(cluster, unit, plan.now)
        return plan.place(new, terms, replacing=self.pod, among=among, avoiding=avoiding, move=move)

    def _replacement(self, cluster: Cluster, unit: PolicyUnit | None, now: float) -> Pod:
        """The pod that its owner would create in its place."""
        labels = unit.policy.own_labels(unit.position, self.pod.labels) if unit else self.pod.labels
        noted = noted_labels(self.source.metadata.annotations.get(PREVIOUS_LABELS, ""))
        new = msgspec.structs.replace(
            reduce_pod(self.source, to_place=True),
            uid=f"replacement of {self.pod.uid}",
            labels={**labels, **{key: value for key, value in noted.items() if value is not None}},
            unit_annotations=UnitAnnotations(None, None, None),
            created=now,
        )
        # Only a note shows that the webhook sees this workload.
        return unit_affinity.noted(new, unit_affinity.due(cluster, new)) if unit_affinity.given(new).units else new


def importance(pod: Pod) -> tuple[int, int, int]:
    """Lowest goes first: priority, then QoS class, then the deletion cost that the user set."""
    cost = 0
    with suppress(ValueError):
        cost = int(wanted_annotations(pod, None).cost or 0)
    return pod.priority, pod.resources.qos_rank, cost

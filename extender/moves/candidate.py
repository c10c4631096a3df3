"""A pod that might be moved."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from extender.base.jit import Mask
from extender.kube import objects
from extender.kube.deployments import Deployment
from extender.kube.objects import Json
from extender.moves.release import without_hash
from extender.scheduling import NoPlace, Placement, Replaced, Terms, WhatIf, fit, unit_affinity
from extender.scheduling.unit_tolerations import with_tolerations
from extender.state import Cluster, Pod, PolicyUnit, Reservation, reach_of, reduce_pod, wanted_annotations
from extender.state.pods.pods import PREVIOUS_LABELS, REVISION_LABEL, UnitAnnotations, noted_labels


class Candidate(NamedTuple):
    pod: Pod
    source: objects.Pod  # the whole object, as our record of a bound pod has no spec
    load: tuple[float, float]
    volumes: Mapping[str, objects.PersistentVolume] = {}  # by PVC name; those that could be read
    deployment: Deployment | None = None  # if it has one that could be read
    owners: Sequence[Json] = ()  # the references in full
    surges: bool = False  # it is to stay until its replacement is available

    def place(
        self, plan: WhatIf, terms: Terms, among: Mask, avoiding: Mask | None = None, move: Replaced | None = None
    ) -> Placement | NoPlace:
        """Its replacement, on a node that can use its volumes."""
        cluster = plan.cluster
        for selector in (one for volume in self.volumes.values() for one in reach_of(volume)):
            among = among & cluster.nodes.selected_by(selector)
        unit = cluster.policies.scale_in_unit(cluster.pods.get(self.pod.uid, self.pod))
        new = self._replacement(cluster, unit, plan.now)
        if self.surges and new.spec.hard_spread:  # which must hold both while the pod stays and once it has gone
            others = [one for one in plan.leaving if one.workload != self.pod.workload]
            among = among & np.isin(np.arange(len(among)), fit.feasible_rows(cluster, new, plan.trials, others))
        placement = plan.place(new, terms, replacing=self.pod, among=among, avoiding=avoiding, move=move)
        is_capped = (
            self.surges and isinstance(placement, Placement) and not self._has_room_beside(plan, placement.trial)
        )
        return NoPlace.REFUSED if is_capped else placement

    def _has_room_beside(self, plan: WhatIf, trial: Reservation) -> bool:
        """Without its hash the pod leaves its revision's share, but it still counts against a cap in numbers."""
        if (unit := trial.unit) is None or (unit.spec.count is None and not unit.spec.resource_caps):
            return True
        policy = unit.policy
        if REVISION_LABEL in policy.spec.match_label_keys or not policy.selects(without_hash(self.pod.labels)):
            return True
        return policy.has_room(unit.position, trial.pod, beside=[one.pod for one in plan.trials if one.unit == unit])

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
        new = with_tolerations(cluster, new)
        # Only a note shows that the webhook sees this workload.
        return unit_affinity.noted(new, unit_affinity.due(cluster, new)) if unit_affinity.given(new).units else new


def importance(pod: Pod) -> tuple[int, int, int]:
    """Lowest goes first: priority, then QoS class, then the deletion cost that the user set."""
    cost = 0
    with suppress(ValueError):
        cost = int(wanted_annotations(pod, None).cost or 0)
    return pod.priority, pod.resources.qos_rank, cost

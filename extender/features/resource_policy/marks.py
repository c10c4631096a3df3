"""Keeps each bound pod's deletion cost and unit marks in line with its policy."""

import asyncio
from functools import partial

from extender.features.resource_policy.cost_plans import CostPlans
from extender.features.resource_policy.unit_labels import UnitLabels
from extender.kube.client import Write
from extender.kube.pods import RETRY_ANNOTATION, pod_patch
from extender.runtime.pacing import in_slices
from extender.runtime.tasks import keep_all_running
from extender.runtime.writes import WriteQueue
from extender.scheduling import awaits_policies
from extender.state import Cluster, Pod, wanted_annotations
from extender.state.pods.pods import PREVIOUS_LABELS, UnitAnnotations


class PodMarks:
    def __init__(self, cluster: Cluster, labels: UnitLabels, writes: WriteQueue) -> None:
        self._cluster = cluster
        self._labels = labels
        self._writes = writes
        self._plans = CostPlans(cluster)

    async def run(self) -> None:
        cluster = self._cluster
        with cluster.assigned.subscribed(self._note), cluster.departed.subscribed(lambda pod, _: self._plans.note(pod)):
            await keep_all_running({"marks": self._note_all, "scale-in": partial(self._plans.run, self._check)})

    async def _note_all(self) -> None:
        new_scheduler = asyncio.Event()
        with self._cluster.schedulers.grown.subscribed(new_scheduler.set):
            while True:
                new_scheduler.clear()
                async for pod in in_slices(list(self._cluster.pods.values())):
                    self._note(pod)
                await new_scheduler.wait()  # until then, events drive it

    def _note(self, pod: Pod) -> None:
        self._plans.note(pod)
        self._check(pod)

    def _check(self, pod: Pod) -> None:
        if self._missing(pod):
            self._writes.add("marks", f"{pod.namespace}/{pod.uid}", partial(self.correction, pod.uid))

    def _missing(self, pod: Pod) -> UnitAnnotations | None:
        """A pod that another scheduler placed gets none."""
        cluster = self._cluster
        is_ours = pod.unit_annotations.unit_id is not None or pod.scheduler in cluster.schedulers
        if not (is_ours and pod.node and cluster.nodes.present[pod.row]) or pod.terminating or pod.release:
            return None
        if awaits_policies(cluster, pod):
            return None
        wanted = wanted_annotations(pod, cluster.policies.scale_in_unit(pod), self._plans.cost_of(pod))
        return None if wanted == pod.unit_annotations else wanted

    async def correction(self, uid: str) -> Write | None:
        if (pod := self._cluster.pods.get(uid)) is None or (wanted := self._missing(pod)) is None:
            return None
        unit = self._cluster.policies.unit_of.get(pod)
        is_unmarked = pod.unit_annotations.unit_id is None
        if unit and is_unmarked and pod.placed_at >= unit.policy.created:  # bound without our bind verb
            annotations = unit.spec.annotations | wanted.as_annotations()
            return pod_patch(pod, labels=await self._labels.allowed(pod, unit), annotations=annotations)
        return pod_patch(pod, annotations=wanted.as_annotations() | {PREVIOUS_LABELS: None, RETRY_ANNOTATION: None})

"""Keeps each bound pod's deletion cost and unit marks in line with its policy."""

import asyncio

from extender.cluster.pods import PREVIOUS_LABELS, Pod
from extender.cluster.policy import wanted_marks
from extender.cluster.state import Cluster
from extender.controllers.writes import WriteQueue
from extender.kube.client import Write
from extender.kube.pods import pod_patch
from extender.pacing import in_slices


def correction(cluster: Cluster, pod: Pod | None) -> Write | None:
    if pod is None or not pod.node or pod.terminating or not cluster.nodes.present[pod.row]:
        return None
    wanted = wanted_marks(pod, cluster.policies.scale_in_seat(pod))
    if wanted == pod.marks:
        return None
    seat = cluster.policies.seats.get(pod)
    if seat and pod.marks.stamp is None and pod.placed_at >= seat.policy.created:  # bound without our bind verb
        annotations = seat.unit.pod_annotations | wanted.as_annotations()
        return pod_patch(pod, labels=seat.unit.labels, annotations=annotations)
    return pod_patch(pod, annotations=wanted.as_annotations() | {PREVIOUS_LABELS: None})


async def keep_marks(cluster: Cluster, writes: WriteQueue) -> None:
    def check(pod: Pod) -> None:
        if correction(cluster, pod):
            uid = pod.uid
            writes.add("marks", uid, lambda: correction(cluster, cluster.pods.get(uid)))

    with cluster.seated.subscribed(check):
        async for pod in in_slices(list(cluster.pods.values())):
            check(pod)
        await asyncio.Future()  # from here on, events drive it

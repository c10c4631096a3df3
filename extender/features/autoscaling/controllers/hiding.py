"""Hides pods from autoscalers and shows them again, and finds out whether the status webhook keeps them hidden."""

import asyncio
import time
from functools import partial

from cachetools import TTLCache

from extender.features.autoscaling import metrics
from extender.features.autoscaling.scale_up.waiting import stays_hidden
from extender.features.feature import AdmissionRequest
from extender.kube import objects
from extender.kube.client import ApiError, Client, Write, decode
from extender.kube.convert import convert
from extender.kube.objects import Json
from extender.kube.pods import FIELD_MANAGER, pod_reason, pod_status_patch
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod, Stage, reduce_pod
from extender.state.pods.pods import AWAITING_NODE, UNSCHEDULABLE

_PROBE_SECONDS = 2
_TRUSTED_SECONDS = 20
_MISSES = 5  # in a row, as the webhook fails open whenever one replica restarts
_SHOWN_WITHIN = 3


def hide_in_write(cluster: Cluster, review: AdmissionRequest) -> list[Json]:
    """Changing the reason after kube-scheduler's write would be too late: the autoscaler looks at the same moment."""
    source = convert(review.object, objects.Pod)
    if not (pod := reduce_pod(source)).is_unschedulable:
        return []
    if review.options and review.options.field_manager == FIELD_MANAGER:
        hides = bool(review.dry_run)  # the leader's probe; its real writes stand
    else:
        hides = stays_hidden(cluster, pod, reduce_pod(convert(review.old_object or {}, objects.Pod)), time.time())
    index = [one.type for one in source.status.conditions].index("PodScheduled")
    return [{"op": "replace", "path": f"/status/conditions/{index}/reason", "value": AWAITING_NODE}] if hides else []


class Hiding:
    WARNING = (
        "The webhook on pods/status does not answer, so autoscalers see this pod without its policy; "
        "only pods for which they would buy nothing get a stand-in"
    )

    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue) -> None:
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._samples: list[Pod] = []
        self._misses: int | None = None  # before the first probe
        self._answered_at = 0.0
        self._turn = 0
        self._written: TTLCache[tuple[str, str], bool] = TTLCache(50_000, _SHOWN_WITHIN)

    async def is_possible(self, waiting: list[Pod]) -> bool:
        self._samples = list({pod.namespace: pod for pod in waiting}.values())
        if self._misses is None:
            await self._probe()
        return (self._misses or 0) < _MISSES

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(_PROBE_SECONDS)
                if time.time() > self._answered_at + _TRUSTED_SECONDS:
                    await self._probe()
        finally:
            self._report(False)

    async def _probe(self) -> None:
        """The webhook hides any pod in a dry run of ours. A miss may be one namespace's fault, so another is next."""
        if not self._samples:
            return
        verb, address, body = pod_reason(self._samples[self._turn % len(self._samples)], "", UNSCHEDULABLE)
        try:
            answer = await self._client.send(verb, address.asking(dryRun="All"), body)
            is_answered = reduce_pod(decode(answer, objects.Pod), to_place=True).is_hidden
        except ApiError as error:
            if error.status != 403:  # the pod may have been bound or deleted
                self._turn += 1
                return
            is_answered = False
        if is_answered:
            self._misses, self._answered_at = 0, time.time()
        else:
            self._turn += 1
            has_hidden = self._misses is not None or any(pod.is_hidden for pod in self._samples)
            self._misses = (self._misses or 0) + 1 if has_hidden else _MISSES
        self._report(self._misses >= _MISSES)

    def _report(self, is_missing: bool) -> None:
        metrics.STATUS_WEBHOOK_MISSING.set(is_missing)
        self._cluster.problems.note("Webhook", "/mutate-status", "does not answer, so no pod is hidden" * is_missing)

    def hide(self, pod: Pod) -> None:
        if pod.is_unschedulable:
            self._write(pod, pod_reason(pod, pod.version, AWAITING_NODE))

    def reveal(self, pod: Pod) -> None:
        if pod.is_hidden:
            self._write(pod, pod_reason(pod, pod.version, UNSCHEDULABLE))

    def drop_nomination(self, pod: Pod) -> None:
        """Autoscalers pass over a nominated pod, and kube-scheduler leaves the field when we reject all its victims."""
        nodes = self._cluster.nodes
        row = nodes.row_of.get(pod.nominated_node)
        if not (row and any(other.terminating for other in nodes.details[row].pods)):  # or it would preempt again
            self._write(pod, pod_status_patch(pod, pod.version, nominatedNodeName=None))

    def _write(self, pod: Pod, write: Write) -> None:
        if (pod.uid, pod.version) not in self._written:
            self._written[pod.uid, pod.version] = True
            work = partial(self._unless_on_its_way, pod, write)
            self._writes.add("hiding", f"{pod.namespace}/{pod.uid}", work, urgent=True)

    async def _unless_on_its_way(self, pod: Pod, write: Write) -> Write | None:
        """A write would void its binding."""
        reservation = self._cluster.reservations.open.get(pod.uid)
        is_idle = reservation is None or reservation.stage in (Stage.NOMINATED, Stage.CHOSEN)
        return write if is_idle and self._cluster.pending.get(pod.uid) is pod else None

"""Creates, marks and deletes the pods that are our stand-ins."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from cachetools import TTLCache

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_up.planner import Planner
from extender.features.autoscaling.scale_up.request import Request
from extender.features.autoscaling.scale_up.stand_ins import StandIn, StandIns
from extender.features.autoscaling.scale_up.template import alteration, manifest_of, record_of
from extender.kube import objects
from extender.kube.client import ApiError, Client, Write, decode
from extender.kube.objects import Json
from extender.kube.pods import pod_deletion, pod_reason
from extender.kube.resources import CONFIG_MAPS, PODS
from extender.runtime.pacing import in_slices
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, reduce_pod
from extender.state.pods.pods import UNSCHEDULABLE

log = logging.getLogger(__name__)

_MOST = 50_000
_WATCH_SECONDS = 3  # for the watch to show a write, before it is made again
_REFUSED_SECONDS = 30
_LONGEST_MAKING = 30
_BINDING_DELAY = 2  # the most that a binding waits for a stand-in to be deleted
_OWNER_SECONDS = 30


def _subject(action: str, stand_in: StandIn) -> str:
    """It starts with the waiting pod's namespace, by which the queue takes turns."""
    return f"{stand_in.note.subject.partition('/')[0]}/{action} {stand_in.name}"


class StandInPods:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue) -> None:
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self.namespace = cluster.config[AutoscalingConfig].namespace or "default"
        self._shown: set[str] = set()  # the names of those that autoscalers can see
        self._written: TTLCache[tuple[str, str], bool] = TTLCache(_MOST, _WATCH_SECONDS)
        self._refusals: TTLCache[str, str] = TTLCache(_MOST, _REFUSED_SECONDS)  # by group
        self._deletions: TTLCache[str, asyncio.Task[None]] = TTLCache(_MOST, _LONGEST_MAKING)
        self._owners: TTLCache[None, list[Json]] = TTLCache(1, _OWNER_SECONDS)

    def standing(self, request: Request) -> list[StandIn]:
        """Those that autoscalers can see."""
        return [one for one in request.stand_ins if one.name in self._shown]

    def error_of(self, stand_in: StandIn) -> str | None:
        """Why it is not standing in, unless it is or soon will be."""
        if stand_in.name in self._shown:
            return None
        is_late = time.time() > stand_in.since + _LONGEST_MAKING
        return self._refusals.get(stand_in.note.group, "the API server is slow" if is_late else None)

    async def keep(self, planner: Planner) -> None:
        cluster = self._cluster
        ours = [(pod, one) for pod, one in cluster[StandIns] if one.note.installation == cluster.config.installation]
        seen = {one.name: pod for pod, one in ours}
        wanted = {one.name: (request, one) for request, one in planner.stand_ins()}
        self._shown = {name for name, pod in seen.items() if pod.is_unschedulable}
        for _, stand_in in ours:  # first, so that a stand-in that moves is never there twice
            if stand_in.name not in wanted:
                self._once("delete", stand_in, pod_deletion(self.namespace, stand_in.name))
        async for name in in_slices([name for name in wanted if name not in self._shown]):
            request, stand_in = wanted[name]
            if pod := seen.get(name):
                self._once("mark", stand_in, pod_reason(pod, "", UNSCHEDULABLE))
            elif name not in request.specs:  # the last leader's, and gone
                request.stand_ins = [one for one in request.stand_ins if one is not stand_in]
            elif stand_in.note.group not in self._refusals and ("create", name) not in self._written:
                self._writes.add("stand-in", _subject("create", stand_in), partial(self._create, request, stand_in))

    def _once(self, action: str, stand_in: StandIn, write: Write) -> None:
        if (action, stand_in.name) not in self._written:
            self._written[action, stand_in.name] = True
            self._writes.add("stand-in", _subject(action, stand_in), write, urgent=action == "delete")

    async def _create(self, request: Request, stand_in: StandIn) -> Write | None:
        name, group, owners = stand_in.name, stand_in.note.group, await self._owner_references()
        if stand_in not in request.stand_ins or group in self._refusals or ("create", name) in self._written:
            return None
        manifest = manifest_of(stand_in, self.namespace, spec := request.specs[name])
        manifest["metadata"]["ownerReferences"] = owners
        self._written["create", name] = self._written["mark", name] = True
        try:
            made = await self._writes.send("stand-in", Write("create", PODS.at(self.namespace), manifest))
        except ApiError as error:
            if error.status != 409:
                self._refuse(stand_in, str(error))
            return None
        stored = reduce_pod(decode(made, objects.Pod))
        if part := alteration(record_of(stand_in, self.namespace, spec), stored):
            self._refuse(stand_in, f"admission in namespace {self.namespace} sets its {part}")
            self._once("delete", stand_in, pod_deletion(self.namespace, name))
            return None
        return pod_reason(stored, "", UNSCHEDULABLE) if stand_in in request.stand_ins else None

    def _refuse(self, stand_in: StandIn, why: str) -> None:
        if stand_in.note.group not in self._refusals:
            self._refusals[stand_in.note.group] = why
            log.warning("cannot make a stand-in for %s: %s", stand_in.note.subject, why)

    async def _owner_references(self) -> list[Json]:
        """The chart's ConfigMap, so that the garbage collector takes the stand-ins with it."""
        if (owners := self._owners.get(None)) is None:
            name, owners = f"{self._cluster.config.installation}-stand-ins", []
            with suppress(ApiError):
                uid = (await self._client.get(CONFIG_MAPS.at(self.namespace, name), objects.Object)).metadata.uid
                owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": True}]
            self._owners[None] = owners
        return owners

    async def delete_now(self, names: Iterable[str]) -> None:
        """Bindings that wait for the same one share its call. If that fails, the next round deletes it."""
        deletions = [self._deletions.get(name) or self._start_deleting(name) for name in names]
        if under_way := [one for one in deletions if not one.done()]:
            await asyncio.wait(under_way, timeout=_BINDING_DELAY)

    def _start_deleting(self, name: str) -> asyncio.Task[None]:
        async def delete() -> None:
            with suppress(ApiError):
                await self._client.send(*pod_deletion(self.namespace, name))
                self._written["delete", name] = True

        task = self._deletions[name] = asyncio.create_task(delete())
        return task

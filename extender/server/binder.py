"""The bind verb's work: check the limits, mark the pod, bind it, and settle its reservation."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from extender.features.feature import Features
from extender.features.resource_policy.unit_labels import UnitLabels
from extender.kube import objects
from extender.kube.client import ApiError, Client, Write, decode
from extender.kube.pods import pod_binding, pod_patch, read_pod
from extender.runtime.events import Events
from extender.scheduling import Placer
from extender.scheduling.placer import NoRoom
from extender.server.leader_term import LeaderTerm
from extender.server.reservation_expiry import record_node
from extender.server.wire import Binding
from extender.state import Cluster, Pod, PolicyUnit, Reservation, Stage, as_bound, reduce_pod, wanted_annotations
from extender.state.pods.pods import PREVIOUS_LABELS, noted_labels

_MOST_AT_ONCE = 256
_SEND_SECONDS = 9  # after its httpTimeout, kube-scheduler gives the pod's room to others
_ANSWER_SECONDS = 35  # the API server allows a write 34
_TRIES = 3


class NotBound(Exception):
    pass


def _is_bound_already(cluster: Cluster, binding: Binding) -> bool:
    reservation, known = cluster.reservations.open.get(binding.pod_uid), cluster.pods.get(binding.pod_uid)
    if reservation and reservation.stage in (Stage.BINDING, Stage.IN_DOUBT):
        raise NotBound("an earlier binding of this pod is still in doubt")
    node = known and known.node
    if reservation and reservation.stage is Stage.BOUND:
        node = cluster.nodes.names[reservation.rows[0]]
    if node and node != binding.node:
        raise NotBound(f"the pod is already bound to {node}")
    return bool(node)


def _reserve(placer: Placer, pod: Pod | None, binding: Binding) -> Reservation:
    key = f"{binding.pod_namespace}/{binding.pod_name}"
    if pod is None or pod.key != key:
        raise NotBound(f"there is no pod {key} with UID {binding.pod_uid}")
    if not placer.cluster.awaits_a_node(pod.uid):  # a reservation for it would hold room for nothing
        raise NotBound(f"the pod {key} has been deleted")
    try:
        return placer.reserve(pod, binding.node, time.time())
    except NoRoom as reason:
        raise NotBound(f"{binding.node} can no longer take the pod: {reason}") from None


class MemoryBinder:
    """For a cluster that was read from files."""

    def __init__(self, placer: Placer) -> None:
        self._placer = placer

    async def bind(self, binding: Binding) -> None:
        cluster = self._placer.cluster
        if not _is_bound_already(cluster, binding):
            offered = cluster.reservations.open.get(binding.pod_uid)
            reservation = _reserve(self._placer, offered.pod if offered else cluster.pods.get(binding.pod_uid), binding)
            cluster.set_pod(as_bound(reservation.pod, binding.node, reservation.unit, time.time()), time.time())


@dataclass(slots=True)
class _Call:
    reservation: Reservation
    pod: Pod  # as last read
    node: str
    term: str | None
    deadline: float
    may_have_landed: bool = False


class ApiBinder:
    """Each write names a version of the pod that was read while we led, so the next leader can void it."""

    def __init__(self, placer: Placer, client: Client, leader_term: LeaderTerm, events: Events) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._client = client
        self._leader_term = leader_term
        self._labels = UnitLabels(client, events)
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)

    async def bind(self, binding: Binding) -> None:
        term, deadline = self._leader_term.term(), time.monotonic() + _SEND_SECONDS
        try:
            pod = await self._find(binding, term)
            if pod:
                await self._leader_term.make_up_for_silence(pod)
            if not _is_bound_already(self._cluster, binding):
                reservation = _reserve(self._placer, pod, binding)
                await self._bind_and_settle(_Call(reservation, reservation.pod, binding.node, term, deadline))
        except (ApiError, ValueError) as error:
            raise NotBound(str(error)) from None

    async def _find(self, binding: Binding, term: str | None) -> Pod | None:
        """After a restart we have no reservation, and our watch may not have shown the pod yet."""
        reservation = self._cluster.reservations.open.get(binding.pod_uid)
        if reservation and reservation.stage is not Stage.NOMINATED:
            return reservation.pod
        found = await read_pod(self._client, objects.Subject(binding.pod_namespace, binding.pod_name, binding.pod_uid))
        await self._confirm(term)
        return reduce_pod(found, to_place=True) if found else None

    async def _confirm(self, term: str | None) -> None:
        if not await self._leader_term.confirm(term):
            raise NotBound("this replica no longer leads")

    async def _bind_and_settle(self, call: _Call) -> None:
        reservation, reservations = call.reservation, self._cluster.reservations
        try:
            async with self._places:
                for feature in self._cluster[Features]:
                    await feature.pre_bind(reservation)
                await self._bind_latest_version(call)
        finally:
            if reservations.is_open(reservation) and reservation.stage is Stage.BINDING:
                if call.may_have_landed:
                    reservations.change(reservation, Stage.IN_DOUBT, reservation.rows, reservation.unit)
                else:
                    reservations.release(reservation.pod.uid)

    async def _bind_latest_version(self, call: _Call) -> None:
        for tries_left in reversed(range(_TRIES)):
            try:
                await self._label_and_bind(call)
                return self._cluster.reservations.confirm(call.reservation)
            except ApiError as error:
                if error.status != 409 and not call.may_have_landed:
                    raise
                found = await read_pod(self._client, call.pod)
                if found and found.spec.node_name:
                    record_node(self._cluster, call.reservation, found.spec.node_name)
                    if found.spec.node_name == call.node:
                        return None
                if not (found and tries_left and self._may_try_again(call, found)):
                    raise
            await self._confirm(call.term)
            call.pod = reduce_pod(found)

    def _may_try_again(self, call: _Call, found: objects.Pod) -> bool:
        """After another writer came between. With other labels, the pod may be due another answer from filter."""
        is_pending = not (call.may_have_landed or found.spec.node_name or found.metadata.deletion_timestamp)
        is_open = self._cluster.reservations.is_open(call.reservation)
        return is_pending and is_open and found.metadata.labels == call.pod.labels

    async def _label_and_bind(self, call: _Call) -> None:
        pod, unit = call.pod, call.reservation.unit
        previous = _previous_labels(pod, unit) if unit else {}
        if unit and previous:  # a binding can carry annotations, but no labels
            await self._label(call, unit, previous)
        call.reservation.version = call.pod.version
        write = pod_binding(pod, call.pod.version, call.node, _annotations(pod, unit, previous) if unit else {})
        patience = self._time_left(call)
        try:
            call.may_have_landed = True
            await self._client.send(*write, patience=patience, timeout=_ANSWER_SECONDS)
        except ApiError as error:
            call.may_have_landed = not error.is_definite
            if previous and error.is_definite and error.status not in (404, 409, 429):
                with suppress(ApiError):
                    await self._client.send(*_labelling(call.pod, previous, None))
            raise

    async def _label(self, call: _Call, unit: PolicyUnit, previous: dict[str, str | None]) -> None:
        """What the labels replace is noted in the same write, as we may die before the binding."""
        pod = call.pod
        wanted = previous | await self._labels.allowed(pod, unit)
        if all(pod.labels.get(key) == value for key, value in wanted.items()):
            return
        write = _labelling(pod, wanted, msgspec.json.encode(previous).decode())
        try:
            answer = await self._client.send(*write, patience=self._time_left(call), timeout=_ANSWER_SECONDS)
        except ApiError as error:
            if error.status in (400, 403, 422):
                self._labels.complain(pod, unit, f"the API server refuses them: {error}")
            raise
        call.pod = reduce_pod(decode(answer, objects.Pod), to_place=True)

    def _time_left(self, call: _Call) -> float:
        """To be called last thing before a write."""
        if call.term is None or self._leader_term.term() != call.term:
            raise NotBound("this replica cannot show that it still leads")
        if (left := call.deadline - time.monotonic()) <= 0:
            raise NotBound("the API server is too slow for the binding to be sent in time")
        return left


Binder = MemoryBinder | ApiBinder  # `bind` raises NotBound


def _annotations(pod: Pod, unit: PolicyUnit, previous: Mapping[str, str | None]) -> dict[str, str]:
    marks = unit.spec.annotations | wanted_annotations(pod, unit).as_annotations()
    marks[PREVIOUS_LABELS] = msgspec.json.encode(previous).decode() if previous else None
    return {key: value for key, value in marks.items() if value is not None}


def _previous_labels(pod: Pod, unit: PolicyUnit) -> dict[str, str | None]:
    """The pod's own values for the labels that this binding sets, or that one cut short has set."""
    previous = {key: pod.labels.get(key) for key in unit.spec.labels}
    if noted := noted_labels(pod.pending.previous_labels if pod.pending else ""):
        previous |= {key: noted[key] for one in unit.policy.spec.units for key in one.labels if key in noted}
    return previous


def _labelling(pod: Pod, labels: Mapping[str, str | None], previous: str | None) -> Write:
    return pod_patch(pod, pod.version, labels=labels, annotations={PREVIOUS_LABELS: previous})

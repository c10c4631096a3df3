"""Keeps the stand-ins in the cluster as the planner wants them, and tells the pods that they stand for."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial

from cachetools import TTLCache

from extender.features.autoscaling import metrics
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.controllers.hiding import Hiding
from extender.features.autoscaling.controllers.stand_in_pods import StandInPods
from extender.features.autoscaling.scale_up.disks import Volumes
from extender.features.autoscaling.scale_up.growth import growth_of, name_of
from extender.features.autoscaling.scale_up.planner import Outcome, Planner
from extender.features.autoscaling.scale_up.request import Request
from extender.features.autoscaling.scale_up.stand_ins import StandIn, StandIns
from extender.features.autoscaling.scale_up.waiting import equivalence_group, is_stranded, is_waiting, still_waiting
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import EVENTS
from extender.moves.pod_details import volumes_behind
from extender.runtime.events import Events
from extender.runtime.handler import EventHandler
from extender.runtime.informer import Informer
from extender.runtime.pacing import in_slices, paced
from extender.runtime.tasks import Job, keep_all_running
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod, Reservation, pvcs_of

_INTERVAL = 0.25
_VOLUME_SECONDS = 60


def _events_handler(times: dict[str, float], namespace: str) -> EventHandler[objects.Event]:
    """Keeps the time of the latest event for each "<pod name>/<reason>"."""

    def key(event: objects.Event) -> str:
        return f"{event.involved_object.name}/{event.reason}"

    def put(event: objects.Event, now: float) -> None:
        times[key(event)] = max(objects.epoch(event.last_timestamp, now), times.get(key(event), 0))

    part = EVENTS.at(namespace).asking(fieldSelector="involvedObject.kind=Pod")
    return EventHandler(EVENTS, objects.Event, put, lambda key, _: times.pop(key, None), times.keys, key, part=part)


class StandInController:
    """Lasts while this replica leads."""

    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events) -> None:
        self._cluster = cluster
        self._client = client
        self._events = events
        self._planner = Planner(cluster, time.time())
        self._pods = StandInPods(cluster, client, writes)
        self._hiding = Hiding(cluster, client, writes)
        self._volumes: TTLCache[str, Volumes] = TTLCache(10_000, _VOLUME_SECONDS)  # by group

    async def run(self) -> None:
        cluster = self._cluster
        handler = _events_handler(self._planner.answers.times, self._pods.namespace)
        answers = Informer(self._client, handler, cluster.problems, cluster.config.api.watch_timeout)
        jobs: dict[str, Job] = {"stand-ins": partial(paced, self._round, _INTERVAL), "status-webhook": self._hiding.run}
        try:
            await keep_all_running(jobs | {"autoscaler-events": answers.run})
        finally:
            self._publish([])
            cluster[Autoscalers].will_not_grow.clear()

    async def make_way(self, reservation: Reservation) -> None:
        """Before a binding. Any stand-in that is still there once its room is taken would buy another node."""
        cluster, retired = self._cluster, self._planner.retire(reservation)
        if not (retired or cluster[StandIns].by_group):
            return
        group = retired.note.group if retired else equivalence_group(cluster, reservation.pod)
        seen = cluster[StandIns].by_group.get(group, {}).values()
        given_up = {one.name for one in seen if one.note.installation == cluster.config.installation}
        if request := self._planner.requests.get(group):
            given_up -= {one.name for one in request.stand_ins}
        await self._pods.delete_now(given_up | ({retired.name} if retired else set()))

    async def _round(self) -> None:
        cluster, waiting, hidden = self._cluster, defaultdict[str, list[Pod]](list), list[Pod]()
        async for pod in in_slices(list(cluster.pending.values())):
            if pod.nominated_node and pod.scheduler in cluster.schedulers and is_stranded(cluster, pod):
                self._hiding.drop_nomination(pod)
            if is_waiting(cluster, pod):
                waiting[equivalence_group(cluster, pod)].append(pod)
            elif pod.is_hidden and pod.scheduler in cluster.schedulers:
                hidden.append(pod)
        for pod in hidden:
            self._hiding.reveal(pod)
        can_hide = await self._hiding.is_possible([pods[0] for pods in waiting.values()])
        volumes = await self._volumes_of(waiting)
        outcomes, unmade = [], {one.name for _, one in self._planner.stand_ins() if self._pods.error_of(one)}
        async for outcome in in_slices(self._planner.plan(waiting, volumes, can_hide, time.time(), unmade)):
            await self._settle(outcome, can_hide)
            outcomes.append(outcome)
        await self._pods.keep(self._planner)
        self._publish(outcomes)

    async def _volumes_of(self, waiting: dict[str, list[Pod]]) -> dict[str, Volumes]:
        async def fetch(group: str, pod: Pod) -> None:
            with suppress(ApiError):  # the pod then has no stand-in, and is told why
                self._volumes[group] = {}
                self._volumes[group] = await volumes_behind(self._client, known, pod.namespace, pvcs_of(pod))

        known = self._cluster.pvcs
        unknown = ((group, pods[0]) for group, pods in waiting.items() if group not in self._volumes)
        await asyncio.gather(*(fetch(group, pod) for group, pod in unknown if pvcs_of(pod)))
        return dict(self._volumes)

    async def _settle(self, outcome: Outcome, can_hide: bool) -> None:
        """Hide as many of the pods as have a stand-in."""
        request, record = outcome.request, self._events.record
        pods = still_waiting(self._cluster, outcome.pods)  # those that have left have taken their stand-ins along
        errors = [error for one in request.stand_ins if (error := self._error_of(request, one))]
        covered, growth = len(request.stand_ins) - len(errors), growth_of(self._cluster, self._pods.standing(request))
        is_on_hold, news = request.is_on_hold(time.time()), tuple(one.unit and one.unit.unit_id for one in growth)
        asked, failures = ". ".join(map(str, growth)), self._failures(outcome)
        async for index, pod in in_slices(enumerate(sorted(pods, key=lambda pod: not pod.is_hidden))):
            if failures:
                record(pod, "Warning", "UnitDidNotGrow", failures, news=failures)
            if index < covered:
                (self._hiding.hide if can_hide else self._hiding.reveal)(pod)
                if asked:
                    record(pod, "Normal", "AwaitingNode", asked, news=news)
            elif not is_on_hold:
                self._hiding.reveal(pod)
                if can_hide or errors:
                    why = errors[0] if errors else outcome.shortfall
                    record(pod, "Warning", "NoStandIn", f"Autoscalers see this pod without its policy, as {why}")
            if not can_hide:
                record(pod, "Warning", "StatusWebhookMissing", Hiding.WARNING)

    def _error_of(self, request: Request, stand_in: StandIn) -> str | None:
        if error := self._pods.error_of(stand_in):
            return f"its stand-in cannot be made: {error}"
        return "none of them has answered its stand-in" if stand_in.name in request.unheard else None

    def _failures(self, outcome: Outcome) -> str:
        policy = self._cluster.policies.governing(outcome.pods[0])
        names = {unit.unit_id: name_of(unit) for unit in policy.units} if policy else {"": name_of(None)}
        failures = ((names.get(target.unit), why) for target, why in outcome.request.failures.items())
        return ". ".join(sorted({f"{name} did not grow: {why.value}" for name, why in failures if name}))

    def _publish(self, outcomes: list[Outcome]) -> None:
        metrics.STAND_INS.clear()
        metrics.ASKED_AT.clear()
        standing = [one for outcome in outcomes for one in self._pods.standing(outcome.request)]
        for one in growth_of(self._cluster, standing):
            labels = (one.unit.policy.key, one.unit.position + 1) if one.unit else ("", "")
            metrics.STAND_INS.labels(*labels).set(one.stand_ins)
            metrics.ASKED_AT.labels(*labels).set(one.since)
        metrics.UNCOVERED.set(sum(len(one.pods) for one in outcomes) - len(standing))

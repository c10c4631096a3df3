"""Which stand-ins there should be. It shares the places and the limit among the groups of waiting pods."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_up.answers import Answers
from extender.features.autoscaling.scale_up.disks import Volumes
from extender.features.autoscaling.scale_up.obstacles import Inexpressible, NotYet
from extender.features.autoscaling.scale_up.request import START_OVER_SECONDS, Request
from extender.features.autoscaling.scale_up.stand_ins import StandIn, StandIns, Target
from extender.features.autoscaling.scale_up.template import StandInTemplate
from extender.features.autoscaling.scale_up.waiting import equivalence_group, seeming_room, still_waiting
from extender.features.autoscaling.scale_up.walk import Assigned, ScaleUpFailure
from extender.scheduling import fit
from extender.state import Cluster, Pod, Reservation

Waiting = Mapping[str, list[Pod]]  # by group


class Outcome(NamedTuple):
    """For one group."""

    pods: list[Pod]
    request: Request
    shortfall: str  # why some of the pods have no stand-in, if their owners should be told


def _fair_share(demands: list[int], limit: int) -> int:
    """The most that each may have, so that all get what they ask for, or as much as anyone."""
    share = limit
    for index, demand in enumerate(sorted(demands)):
        if demand > (share := limit // (len(demands) - index)):
            break
        limit -= demand
    return max(share, 1)


class Planner:
    def __init__(self, cluster: Cluster, now: float) -> None:
        self._cluster = cluster
        self._config = cluster.config[AutoscalingConfig]
        self.answers = Answers(cluster)
        self.requests: dict[str, Request] = {}
        for group, found in cluster[StandIns].by_group.items():
            ours = (one for one in found.values() if one.note.installation == cluster.config.installation)
            self.requests[group] = Request(cluster, group, ours, now)

    def stand_ins(self) -> Iterator[tuple[Request, StandIn]]:
        return ((request, one) for request in self.requests.values() for one in request.stand_ins)

    def retire(self, reservation: Reservation) -> StandIn | None:
        """For a pod that is about to be bound: the stand-in that must go first, or it would buy another node."""
        counting = (one for one in self.requests.values() if reservation.pod.uid in one.counted)
        if (request := next(counting, None) or self._short_of_room(reservation)) is None:
            return None
        request.counted.discard(reservation.pod.uid)
        labels = self._cluster.nodes.details[reservation.rows[0]].labels
        domains = {"", *(labels.get(one.topology_key) for one in reservation.pod.spec.hard_spread)}

        def reached(target: Target) -> int:
            is_in_unit = reservation.unit is not None and target.unit == reservation.unit.unit_id
            return 2 * (target.domain in domains) + is_in_unit

        return request.retire(reached)

    def _short_of_room(self, reservation: Reservation) -> Request | None:
        """A pod that never had to wait may take a place that a stand-in was asking for."""
        if not (self.requests and (unit := reservation.unit) and unit.spec.is_capped):
            return None
        request = self.requests.get(equivalence_group(self._cluster, reservation.pod))
        asking = sum(one.note.target.unit == unit.unit_id for one in request.stand_ins) if request else 0
        return request if asking > unit.policy.room_left(unit.position, reservation.pod, ()) else None

    def plan(
        self, waiting: Waiting, volumes: Mapping[str, Volumes], can_hide: bool, now: float, unmade: Collection[str] = ()
    ) -> Iterator[Outcome]:
        """Without `can_hide`, only pods for which an autoscaler would buy nothing get one: none counts twice.

        `unmade` names the stand-ins that the API server has not taken.
        """
        self._forget_all_but(waiting, now)
        left, shares = self._config.max_stand_ins, self._shares(waiting)
        assigned: Assigned = defaultdict(list)
        for group in sorted(waiting, key=lambda group: min((-pod.priority, pod.created) for pod in waiting[group])):
            request = self.requests[group] = self.requests.get(group) or Request(self._cluster, group, (), now)
            request.reviewed_at = now
            if not (pods := still_waiting(self._cluster, waiting[group])):
                request.rest()
                continue
            if not (allowed := min(left, shares[pods[0].namespace])):
                yield self._without(pods, request, self._at_the_limit(), for_good=not self._config.max_stand_ins)
                continue
            most = allowed if can_hide else min(allowed, self._seeming_room(pods[0]))
            try:
                template = StandInTemplate(self._cluster, pods[0], group, volumes.get(group, {}), now)
            except Inexpressible as obstacle:
                request.is_short_of_room = True
                yield self._without(pods, request, str(obstacle), for_good=not isinstance(obstacle, NotYet))
                continue
            names = request.review(pods, most, template, self.answers, assigned, now)
            for pod in pods:
                self._note(pod, self._units_of(pod) if names.get(pod.uid) in unmade else request.will_not_grow[pod.uid])
            left -= len(request.stand_ins)
            shares[pods[0].namespace] -= len(request.stand_ins)
            yield Outcome(pods, request, self._shortfall(request, template, allowed))

    def _shares(self, waiting: Waiting) -> dict[str, int]:
        """By namespace. Pods that could not have a stand-in anyway leave their part to the others."""
        demands = Counter[str]()
        for group, pods in waiting.items():
            request = self.requests.get(group)
            demands[pods[0].namespace] += len(request.stand_ins if request and request.is_short_of_room else pods)
        return dict.fromkeys(demands, _fair_share(list(demands.values()), self._config.max_stand_ins))

    def _without(self, pods: list[Pod], request: Request, why: str, *, for_good: bool) -> Outcome:
        request.rest()
        for pod in pods:
            self._note(pod, self._units_of(pod) if for_good else frozenset())
        return Outcome(pods, request, why)

    def _units_of(self, pod: Pod) -> frozenset[str]:
        policy = self._cluster.policies.governing(pod)
        return frozenset(unit.unit_id for unit in policy.units if not unit.spec.is_virtual) if policy else frozenset()

    def _note(self, pod: Pod, will_not_grow: frozenset[str]) -> None:
        if will_not_grow:
            self._cluster[Autoscalers].will_not_grow[pod.uid] = will_not_grow
        else:
            self._cluster[Autoscalers].will_not_grow.pop(pod.uid, None)

    def _seeming_room(self, pod: Pod) -> int:
        return seeming_room(self._cluster.nodes, pod, fit.feasible_rows(self._cluster, pod))

    def _at_the_limit(self) -> str:
        return f"its namespace has its share of autoscaling.maxStandIns, which is {self._config.max_stand_ins}"

    def _shortfall(self, request: Request, template: StandInTemplate, allowed: int) -> str:
        if len(request.stand_ins) >= allowed:
            return self._at_the_limit()
        if request.is_misled:
            return f"a stand-in would fit a node that may not take the pod: {template.not_carried}"
        if ScaleUpFailure.USELESS in request.failures.values():
            return "its stand-in fitted a node that could not take the pod"
        return "no unit that could grow has a seat for it"

    def _forget_all_but(self, waiting: Waiting, now: float) -> None:
        """Failures are kept for a while, for the next pod of the group."""
        will_not_grow = self._cluster[Autoscalers].will_not_grow
        current = {pod.uid for pods in waiting.values() for pod in pods}
        for uid in will_not_grow.keys() - current - self._cluster.reservations.open.keys():
            del will_not_grow[uid]
        for group, request in list(self.requests.items()):
            if group not in waiting:
                request.rest()
                if not request.failures or now > request.reviewed_at + START_OVER_SECONDS:
                    del self.requests[group]

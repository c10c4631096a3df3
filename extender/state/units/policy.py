"""One ResourcePolicy or ClusterResourcePolicy, and the count of who holds a place in each of its units."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from extender.kube import objects
from extender.kube.resources import kind_of_policy
from extender.kube.selectors import selects
from extender.state.pods.pods import Pod, UnitAnnotations, hashes_of
from extender.state.units.policy_spec import CLASS_DEFAULTS, PolicySpec, Unit
from extender.state.units.shares import Census, Group, ShareGroup, share_group_of

_FIRST_UNIT_COST = 100  # counted down from here, so that appending a unit rewrites no pod
FIRST_PLACE_COST = 1000  # likewise for the places in an order of scale-in, which so stay above pods that have no cost
SURPLUS_COST = 1  # for a pod beyond its unit's cap: below any unit, and above a pod that is in none
_READ_COSTS = "Deployment", "Rollout", "ReplicaSet", "ReplicationController", "CloneSet"


@dataclass(slots=True)
class Tally:
    """The pods that count against one unit's caps."""

    pods: set[Pod] = field(default_factory=set)
    requests: Counter[str] = field(default_factory=Counter)


_NOBODY = Tally()
_Pods = Collection[Pod]
_TallyKey = tuple[int, Group | ShareGroup, bool]  # a unit, who shares its cap, and whether these are reservations


def has_its_cost_read(pod: Pod) -> bool:
    return pod.workload is not None and pod.workload.kind in _READ_COSTS


def requested_by(pods: Iterable[Pod], resource: str) -> int:
    return sum(pod.resources.requests.get(resource, 0) for pod in pods)


@dataclass(eq=False)
class Policy:
    namespace: str  # empty for one of the whole cluster
    name: str
    created: float
    spec: PolicySpec
    source: objects.ResourcePolicy  # with the spec as it was written

    def __post_init__(self) -> None:
        self.members: list[set[Pod]] = [set() for _ in self.spec.units]
        self.terminating = [0] * len(self.spec.units)
        self.complaint = ("", 0.0)  # the latest thing that could not be done for a pod, and when
        self.waiting: set[Pod] = set()
        self.census = Census()  # kept only for shares and balanceBy
        self._tallies: dict[_TallyKey, Tally] = {}

    @property
    def key(self) -> str:
        return self.source.key

    @property
    def title(self) -> str:
        return f"{kind_of_policy(self.key).kind} {self.name}"

    @property
    def precedence(self) -> tuple[bool, int, float, str]:
        """Lowest wins: a namespace's own, then the most specific selectors, then the oldest."""
        terms = len(self.spec.selector) + len(self.spec.match_expressions) + len(self.spec.namespace_terms)
        return not self.namespace, -terms, self.created, self.name

    @cached_property
    def unit_ids(self) -> list[str]:
        """For each unit, the annotation value that ties a pod to it."""
        seen: Counter[str] = Counter()
        unit_ids = []
        for unit in self.spec.units:
            unit_ids.append(f"{self.name}/{unit.fingerprint}" + "+" * seen[unit.fingerprint])
            seen[unit.fingerprint] += 1
        return unit_ids

    @cached_property
    def units(self) -> "list[PolicyUnit]":
        return [PolicyUnit(self, position) for position in range(len(self.spec.units))]

    def selects(self, labels: Mapping[str, str]) -> bool:
        return selects(self.spec.pod_selector, labels)

    def own_labels(self, index: int, labels: Mapping[str, str]) -> dict[str, str]:
        """The labels of a pod in that unit, without those that it may have from the unit alone."""
        terms = (term.key for term in self.spec.match_expressions if term.operator in ("In", "Exists"))
        written = self.spec.units[index].labels.keys() - {*self.spec.selector, *terms}
        return {key: value for key, value in labels.items() if key not in written}

    def missing_labels(self, pod: Pod) -> list[str]:
        return [key for key in self.spec.match_label_keys if key not in pod.labels]

    def group(self, pod: Pod) -> Group:
        """Under a policy of the whole cluster, each workload has caps of its own."""
        values = tuple([pod.labels.get(key) for key in self.spec.match_label_keys])
        return values if self.namespace else (*(pod.workload or [pod.namespace]), *values)

    def share_group(self, pod: Pod) -> ShareGroup:
        return share_group_of(pod, self.group(pod))

    def groups(self) -> set[Group]:
        """Those that have a pod in some unit."""
        return {key for _, key, _ in self._tallies if not isinstance(key, ShareGroup)}

    def orders(self, pod: Pod) -> bool:
        """Whether the pod's deletion cost comes from its place in an order, and not just from its unit."""
        return self.spec.orders_scale_in and has_its_cost_read(pod)

    def tallies(self) -> list[tuple[Unit, Tally]]:
        """The bound pods of each group, in each unit that has a cap in numbers."""
        capped = {index for index, unit in enumerate(self.spec.units) if unit.count is not None or unit.resource_caps}
        pairs = self._tallies.items() if capped else ()
        of_groups = (pair for pair in pairs if pair[0][0] in capped and not isinstance(pair[0][1], ShareGroup))
        return [(self.spec.units[index], tally) for (index, _, reserved), tally in of_groups if not reserved]

    def _scope(self, index: int, pod: Pod) -> Group | ShareGroup:
        """The pods that have the same one share the unit's `max`."""
        return self.group(pod) if self.spec.units[index].share is None else self.share_group(pod)

    def compete(self, index: int, one: Pod, other: Pod) -> bool:
        """For some cap of the unit."""
        by_resources = bool(self.spec.units[index].max_resources) and self.group(one) == self.group(other)
        return by_resources or self._scope(index, one) == self._scope(index, other)

    def tally(self, index: int, pod: Pod, *, reserved: bool = False) -> Tally:
        """The bound pods, or the reservations, with which `pod` shares `maxResources`, and a `max` in numbers."""
        return self._tallies.get((index, self.group(pod), reserved), _NOBODY)

    def assigned_with(self, index: int, pod: Pod, *, reserved: bool = False) -> set[Pod]:
        """The bound pods, or the reservations, with which `pod` shares the unit's `max`."""
        return self._tallies.get((index, self._scope(index, pod), reserved), _NOBODY).pods

    def max_for(self, index: int, pod: Pod, leaving: Iterable[Pod] = ()) -> int | None:
        unit = self.spec.units[index]
        if unit.share is None:
            return unit.count
        return unit.share_of(self.census.size_with(self.share_group(pod), pod, leaving))

    def has_room(
        self, index: int, pod: Pod, *, with_reserved: bool = True, without: _Pods = (), beside: _Pods = ()
    ) -> bool:
        is_capped = self.spec.units[index].is_capped
        return not is_capped or self.room_left(index, pod, beside, with_reserved=with_reserved, without=without) > 0

    def room_left(
        self, index: int, pod: Pod, beside: _Pods, *, with_reserved: bool = True, without: _Pods = ()
    ) -> float:
        """For how many more such pods the unit has room, which may be infinite.

        As if the pods `without` held no place or reservation in the unit, and those `beside` held one.
        """
        unit, left, kinds = self.spec.units[index], math.inf, (False, True) if with_reserved else (False,)
        if (most := self.max_for(index, pod, without)) is not None:
            held = (self.assigned_with(index, pod, reserved=reserved) for reserved in kinds)
            left = most - sum(len(pods) - len(pods.intersection(without)) for pods in held)
            left -= sum(self._scope(index, other) == self._scope(index, pod) for other in beside)
        for resource, cap in unit.resource_caps.items():
            free = cap - requested_by((other for other in beside if self.group(other) == self.group(pod)), resource)
            for tally in (self.tally(index, pod, reserved=reserved) for reserved in kinds):
                free -= tally.requests[resource] - requested_by(tally.pods.intersection(without), resource)
            asked = pod.resources.requests.get(resource, 0)
            left = min(left, free // asked if asked else math.inf if free >= 0 else 0)
        return max(left, 0)

    @cached_property
    def share_holders(self) -> list[int]:
        """For each unit, the one whose share its pods use up: a last resort repeats the nodes of an earlier unit."""
        units, first = self.spec.units, dict[str, int]()
        for index, unit in enumerate(units):
            if unit.share is not None:
                first.setdefault(unit.fingerprint, index)
        return [
            min(first.get(unit.fingerprint, index), index) if unit.share is None else index
            for index, unit in enumerate(units)
        ]

    def count_waiting(self, pod: Pod, sign: int) -> None:
        (self.waiting.add if sign > 0 else self.waiting.remove)(pod)
        self._count_in_census(pod, sign)

    def count_reservation(self, index: int, pod: Pod, sign: int) -> None:
        self._count_in_census(pod, sign)
        self._count({(index, self.group(pod), True), (index, self._scope(index, pod), True)}, pod, sign)

    def count_member(self, index: int, pod: Pod, sign: int) -> None:
        (self.members[index].add if sign > 0 else self.members[index].remove)(pod)
        self.terminating[index] += sign * pod.terminating
        is_previous = self.spec.ignore_previous_pod and pod.placed_at < self.created
        if not (is_previous or (self.spec.ignore_terminating_pod and pod.terminating)):
            self._count_in_census(pod, sign)
            holder = self.share_holders[index]
            self._count({(index, self.group(pod), False), (holder, self._scope(holder, pod), False)}, pod, sign)

    def _count_in_census(self, pod: Pod, sign: int) -> None:
        if self.spec.orders_scale_in and not pod.terminating:  # or it would count beside its replacement
            self.census.count(self.share_group(pod), pod, sign)

    def _count(self, keys: set[_TallyKey], pod: Pod, sign: int) -> None:
        for key in keys:
            tally = self._tallies.get(key) or self._tallies.setdefault(key, Tally())
            (tally.pods.add if sign > 0 else tally.pods.remove)(pod)
            for resource in self.spec.units[key[0]].resource_caps:
                tally.requests[resource] += sign * pod.resources.requests.get(resource, 0)
            if not tally.pods:
                del self._tallies[key]

    def without_reserved(self) -> "Policy":
        """A copy in which to count reservations on trial, for pods that wait."""
        twin = copy.copy(self)
        twin._tallies = {key: tally for key, tally in self._tallies.items() if not key[2]}
        twin.census = self.census.copy()
        return twin

    def first_with_room(self, indexes: Iterable[int], pod: Pod) -> int | None:
        """Or, if all are full, the first."""
        return min(indexes, key=lambda index: not self.has_room(index, pod, with_reserved=False), default=None)


class PolicyUnit(NamedTuple):
    """One unit of one policy."""

    policy: Policy
    position: int

    @property
    def spec(self) -> Unit:
        return self.policy.spec.units[self.position]

    @property
    def unit_id(self) -> str:
        return self.policy.unit_ids[self.position]


def carries_marks_of(pod: Pod, unit: Unit) -> bool:
    return pod.has_annotations(unit.annotations) and all(
        pod.labels.get(key, CLASS_DEFAULTS.get(key)) == value for key, value in unit.labels.items()
    )


def _cost_in(unit: PolicyUnit, pod: Pod, planned: int | None) -> str:
    policy = unit.policy
    if planned is not None:
        return str(planned)
    if not policy.orders(pod):
        return str(_FIRST_UNIT_COST - unit.position)
    if pod.node and pod.unit_annotations.unit_id and pod.unit_annotations.cost:
        return pod.unit_annotations.cost  # until its order has been planned
    # The last place, which is right for a pod that arrives alone.
    return str(FIRST_PLACE_COST + 1 - policy.census.size_with(policy.share_group(pod), pod))


def wanted_annotations(pod: Pod, unit: PolicyUnit | None, planned_cost: int | None = None) -> UnitAnnotations:
    """A deletion cost that was there before ours is put aside, and put back when the pod leaves the policy."""
    unit_id, cost, previous = pod.unit_annotations
    users_cost = cost if unit_id is None else previous
    if unit is None:
        return UnitAnnotations(None, users_cost, None)
    return UnitAnnotations(unit.unit_id, _cost_in(unit, pod, planned_cost), users_cost)


def as_bound(pod: Pod, node: str, unit: PolicyUnit | None, now: float) -> Pod:
    """The pod as a watch would show it after our binding, for clusters that exist only in memory."""
    bound = msgspec.structs.replace(pod, node=node, pending=None, scheduled=now, running_since=now, started=True)
    if unit:
        bound.unit_annotations = wanted_annotations(pod, unit)
        bound.labels = {**pod.labels, **unit.spec.labels}
        bound.annotation_hashes += hashes_of(unit.spec.annotations)
    return bound

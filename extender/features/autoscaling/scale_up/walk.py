"""Deals out targets to waiting pods as filter would deal out places, if every unit that is worth asking had room."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum

from extender.features.autoscaling.scale_up.spread import Domains
from extender.features.autoscaling.scale_up.stand_ins import StandIn, Target
from extender.kube.objects import Json
from extender.scheduling import SchedulingContext, waits
from extender.state import Pod, PolicyUnit

SpecFor = Callable[[Target], Json | None]
Assigned = dict[PolicyUnit, list[Pod]]  # the waiting pods that stand-ins have been given places for


class ScaleUpFailure(Enum):
    DECLINED = "the autoscaler cannot add a node to it"
    TIMEOUT = "no node came in time"
    USELESS = "it has a node that looks fit, and cannot take the pod"
    EARLIER = "so the last leader found"


def _gives_up(unit: PolicyUnit, hopeless: frozenset[str]) -> bool:
    """As filter does, on a timed wait for a node that will not come."""
    is_timed = unit.policy.spec.when_try_next_units.policy.startswith("Timeout")
    return is_timed and unit.unit_id in hopeless and (unit.spec.awaits_scaling or unit.spec.share is not None)


@dataclass
class Walk:
    _context: SchedulingContext
    _domains: Domains
    _spec_for: SpecFor
    _failures: dict[Target, ScaleUpFailure]
    _hopeful: dict[Target, list[StandIn]]
    _assigned: Assigned

    def __post_init__(self) -> None:
        context, assigned = self._context, self._assigned
        policy = context.cluster.policies.governing(context.pod)
        self._left: dict[PolicyUnit | None, float] = {None: math.inf}
        if policy:
            self._left = {unit: policy.room_left(unit.position, context.pod, assigned[unit]) for unit in policy.units}
            if not any(self._left.values()):
                lent = (unit for unit in policy.units if not assigned[unit] and waits.may_surge(context, unit))
                self._left |= dict.fromkeys(itertools.islice(lent, 1), 1)

    def _choices(self) -> list[str]:
        asked = Counter[str]()
        for target, stand_ins in self._hopeful.items():
            asked[target.domain] += len(stand_ins)
        return self._domains.next(asked)

    def _may_grow(self, target: Target) -> bool:
        return bool(self._hopeful[target] or (target not in self._failures and self._spec_for(target)))

    def will_not_grow(self) -> frozenset[str]:
        """For the next pod, the IDs of such units. A virtual unit needs no node."""
        domains, unit_ids = self._choices(), (unit.unit_id for unit in self._left if unit and not unit.spec.is_virtual)
        return frozenset(one for one in unit_ids if not any(self._may_grow(Target(one, domain)) for domain in domains))

    def _within_reach(
        self, pod: Pod, domain: str, hopeless: frozenset[str], now: float
    ) -> Iterable[tuple[PolicyUnit | None, Target]]:
        for unit, left in self._left.items():
            if left and self._spec_for(target := Target(unit.unit_id if unit else "", domain)):
                yield unit, target
            if unit and waits.must_wait(pod, unit, left > 0, now) and not _gives_up(unit, hopeless):
                return

    def next(self, pod: Pod, hopeless: frozenset[str], now: float) -> Target | None:
        """The first that has not let us down. Failing that the last, in case it recovers."""
        spoken_for = Counter[str]()
        for target, stand_ins in self._hopeful.items():
            spoken_for[target.unit] += len(stand_ins)  # their nodes may be on the way, so they keep their places
        choices = [list(self._within_reach(pod, domain, hopeless, now)) for domain in self._choices()]
        for unit, target in itertools.chain(*choices):
            if self._hopeful[target] or (target not in self._failures and self._left[unit] > spoken_for[target.unit]):
                self._domains.take(target.domain)
                return self._take(pod, unit, target)
        last_resorts = (one for in_domain in choices for one in reversed(in_domain))
        found = next((one for one in last_resorts if self._failures.get(one[1]) is not ScaleUpFailure.USELESS), None)
        return self._take(pod, *found) if found else None

    def _take(self, pod: Pod, unit: PolicyUnit | None, target: Target) -> Target:
        self._left[unit] -= 1
        if unit and unit.spec.is_capped:
            self._assigned[unit].append(pod)
        return target

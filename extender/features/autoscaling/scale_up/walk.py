"""Deals out targets to waiting pods as filter would deal out seats, if every unit that is worth asking had room."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum

from extender.features.autoscaling.scale_up.shape import Json, Shape
from extender.features.autoscaling.scale_up.stand_ins import StandIn, Target
from extender.scheduling import waits
from extender.scheduling.view import View
from extender.state.pods.pods import Pod
from extender.state.units.policy import Seat

SpecFor = Callable[[Target], Json | None]
Seated = dict[Seat, list[Pod]]  # the waiting pods that stand-ins have been given seats for


class Setback(Enum):
    DECLINED = "the autoscaler cannot add a node to it"
    TIMEOUT = "no node came in time"
    USELESS = "it has a node that looks fit, and cannot take the pod"
    EARLIER = "so the last leader found"


def _gives_up(seat: Seat, hopeless: frozenset[str]) -> bool:
    """As filter does, on a timed wait for a node that will not come."""
    is_timed = seat.policy.spec.when_try_next_units.policy.startswith("Timeout")
    return is_timed and seat.stamp in hopeless and (seat.unit.awaits_scaling or seat.unit.share is not None)


class Walk:
    def __init__(
        self,
        view: View,
        shape: Shape,
        spec_for: SpecFor,
        setbacks: dict[Target, Setback],
        hopeful: dict[Target, list[StandIn]],
        seated: Seated,
    ) -> None:
        self._domains = shape.domains
        self._spec_for = spec_for
        self._setbacks = setbacks
        self._hopeful = hopeful
        self._seated = seated
        policy = view.cluster.policies.governing(view.pod)
        self._left: dict[Seat | None, float] = {None: math.inf}
        if policy:
            self._left = {seat: policy.seats_left(seat.position, view.pod, seated[seat]) for seat in policy.seats}
            if not any(self._left.values()):
                lent = (seat for seat in policy.seats if not seated[seat] and waits.may_surge(view, seat))
                self._left |= dict.fromkeys(itertools.islice(lent, 1), 1)

    def _choices(self) -> list[str]:
        asked = Counter[str]()
        for target, stand_ins in self._hopeful.items():
            asked[target.domain] += len(stand_ins)
        return self._domains.next(asked)

    def _may_grow(self, target: Target) -> bool:
        return bool(self._hopeful[target] or (target not in self._setbacks and self._spec_for(target)))

    def will_not_grow(self) -> frozenset[str]:
        """For the next pod, the stamps of such units. A virtual unit needs no node."""
        domains, stamps = self._choices(), (seat.stamp for seat in self._left if seat and not seat.unit.is_virtual)
        return frozenset(one for one in stamps if not any(self._may_grow(Target(one, domain)) for domain in domains))

    def _within_reach(
        self, pod: Pod, domain: str, hopeless: frozenset[str], now: float
    ) -> Iterable[tuple[Seat | None, Target]]:
        for seat, left in self._left.items():
            if left and self._spec_for(target := Target(seat.stamp if seat else "", domain)):
                yield seat, target
            if seat and waits.must_wait(pod, seat, left > 0, now) and not _gives_up(seat, hopeless):
                return

    def next(self, pod: Pod, hopeless: frozenset[str], now: float) -> Target | None:
        """The first that has not let us down. Failing that the last, in case it recovers."""
        spoken_for = Counter[str]()
        for target, stand_ins in self._hopeful.items():
            spoken_for[target.unit] += len(stand_ins)  # their nodes may be on the way, so they keep their seats
        choices = [list(self._within_reach(pod, domain, hopeless, now)) for domain in self._choices()]
        for seat, target in itertools.chain(*choices):
            if self._hopeful[target] or (target not in self._setbacks and self._left[seat] > spoken_for[target.unit]):
                self._domains.take(target.domain)
                return self._take(pod, seat, target)
        last_resorts = (one for in_domain in choices for one in reversed(in_domain))
        found = next((one for one in last_resorts if self._setbacks.get(one[1]) is not Setback.USELESS), None)
        return self._take(pod, *found) if found else None

    def _take(self, pod: Pod, seat: Seat | None, target: Target) -> Target:
        self._left[seat] -= 1
        if seat and seat.unit.is_capped:
            self._seated[seat].append(pod)
        return target

"""What the stand-ins ask for, as events, `explain`, a policy's status and the metrics tell it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_up.stand_ins import StandIn
from extender.kube.objects import timestamp
from extender.state.cluster import Cluster
from extender.state.units.policy import Seat


def name_of(seat: Seat | None) -> str:
    return f"Unit {seat.position + 1} ({seat.unit}) of ResourcePolicy {seat.policy.name}" if seat else "The cluster"


class Growth(NamedTuple):
    seat: Seat | None  # None for pods that only need a cache
    stand_ins: int
    domains: list[str]
    since: float
    next: str
    passed_over: list[int]  # the numbers of the units that did not grow before it

    def __str__(self) -> str:
        where = f" in {', '.join(self.domains)}" if self.domains else ""
        instead = f", as unit {' and '.join(map(str, self.passed_over))} did not" if self.passed_over else ""
        asked = f"was asked at {timestamp(self.since)} to grow{where} for {self.stand_ins} pod(s){instead}"
        return f"{name_of(self.seat)} {asked}; {self.next}"


def _what_follows(seat: Seat | None, deadline: float) -> str:
    later = [one for one in seat.policy.seats[seat.position + 1 :] if not one.unit.is_virtual] if seat else []
    if not (seat and later):
        return "no later unit could grow in its place"
    waiting = seat.policy.spec.when_try_next_units.policy
    if waiting == "ExceedMax" and seat.unit.is_capped:
        return "ExceedMax keeps the pods waiting for it"
    proviso = ", once the policy's timeout allows" if waiting.startswith("Timeout") else ""
    return f"if it cannot, or has not by {timestamp(deadline)}, unit {later[0].position + 1} is next{proviso}"


def growth_of(cluster: Cluster, stand_ins: Iterable[StandIn]) -> list[Growth]:
    """One for each unit, in order."""
    by_seat = defaultdict[Seat | None, list[StandIn]](list)
    for one in stand_ins:
        policy, stamp = cluster.policies.valid.get(one.note.policy), one.note.target.unit
        if not stamp:
            by_seat[None].append(one)
        elif policy and stamp in policy.stamps:
            by_seat[policy.seats[policy.stamps.index(stamp)]].append(one)
    found = []
    for seat, group in by_seat.items():
        since, domains = min(one.since for one in group), sorted({one.note.target.domain for one in group} - {""})
        deadline = since + cluster.config[AutoscalingConfig].growth_timeout
        failed = {target.unit for one in group for target in one.note.passed_over}
        earlier = seat.policy.seats[: seat.position] if seat else []
        passed_over = [one.position + 1 for one in earlier if one.stamp in failed]
        found.append(Growth(seat, len(group), domains, since, _what_follows(seat, deadline), passed_over))
    return sorted(found, key=lambda one: one.seat.position if one.seat else 0)

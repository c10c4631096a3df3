"""What the stand-ins ask for, as events, `explain`, a policy's status and the metrics tell it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_up.stand_ins import StandIn
from extender.kube.objects import timestamp
from extender.state import Cluster, PolicyUnit


def name_of(unit: PolicyUnit | None) -> str:
    return f"Unit {unit.position + 1} ({unit.spec}) of {unit.policy.title}" if unit else "The cluster"


class Growth(NamedTuple):
    unit: PolicyUnit | None  # None for pods that only need a cache
    stand_ins: int
    domains: list[str]
    since: float
    next: str
    passed_over: list[int]  # the numbers of the units that did not grow before it

    def __str__(self) -> str:
        where = f" in {', '.join(self.domains)}" if self.domains else ""
        instead = f", as unit {' and '.join(map(str, self.passed_over))} did not" if self.passed_over else ""
        asked = f"was asked at {timestamp(self.since)} to grow{where} for {self.stand_ins} pod(s){instead}"
        return f"{name_of(self.unit)} {asked}; {self.next}"


def _what_follows(unit: PolicyUnit | None, deadline: float) -> str:
    later = [one for one in unit.policy.units[unit.position + 1 :] if not one.spec.is_virtual] if unit else []
    if not (unit and later):
        return "no later unit could grow in its place"
    waiting = unit.policy.spec.when_try_next_units.policy
    if waiting == "ExceedMax" and unit.spec.is_capped:
        return "ExceedMax keeps the pods waiting for it"
    proviso = ", once the policy's timeout allows" if waiting.startswith("Timeout") else ""
    return f"if it cannot, or has not by {timestamp(deadline)}, unit {later[0].position + 1} is next{proviso}"


def growth_of(cluster: Cluster, stand_ins: Iterable[StandIn]) -> list[Growth]:
    """One for each unit, in order."""
    by_unit = defaultdict[PolicyUnit | None, list[StandIn]](list)
    for one in stand_ins:
        policy, unit_id = cluster.policies.valid.get(one.note.policy), one.note.target.unit
        if not unit_id:
            by_unit[None].append(one)
        elif policy and unit_id in policy.unit_ids:
            by_unit[policy.units[policy.unit_ids.index(unit_id)]].append(one)
    found = []
    for unit, group in by_unit.items():
        since, domains = min(one.since for one in group), sorted({one.note.target.domain for one in group} - {""})
        deadline = since + cluster.config[AutoscalingConfig].growth_timeout
        failed = {target.unit for one in group for target in one.note.passed_over}
        earlier = unit.policy.units[: unit.position] if unit else []
        passed_over = [one.position + 1 for one in earlier if one.unit_id in failed]
        found.append(Growth(unit, len(group), domains, since, _what_follows(unit, deadline), passed_over))
    return sorted(found, key=lambda one: one.unit.position if one.unit else 0)

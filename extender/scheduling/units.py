"""ResourcePolicy: walk the units in order, and stop at the first that has room or must be waited for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from extender.base.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.scheduling import waits
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Profile
from extender.scheduling.status import OK, Detail, Severity, Status, mildest, severity_of, status, waive
from extender.state import Nodes, Pod, Policy, PolicyUnit, Unit

OUT_OF_STOCK = status(Severity.HARD, "policy", "node(s) were out of stock for the compute class")
LATER_UNIT = status(Severity.UNIT, "policy", "node(s) came after the ResourcePolicy unit to be tried first")
UNIT_FULL = status(Severity.UNIT, "policy", "node(s) were in a ResourcePolicy unit at its cap")
MISSING_LABEL = status(Severity.UNIT, "policy", "node(s) were refused as the pod lacks a label in matchLabelKeys")
OUTSIDE_UNITS = status(Severity.OUTSIDE, "policy", "node(s) were in no unit of the pod's ResourcePolicy")


class Outcome(Enum):
    CHOSEN = "has room"
    FULL = "at its cap"
    NO_FIT = "no node fits"
    WAITING = "waited for"
    RESERVED = "held by pods being placed"
    PROBING = "not on offer with the nominated node"
    PREEMPTING = "tried after preemption in an earlier unit"


Contest = PolicyUnit | Mask  # a unit, or nodes of the offer, that could be the pod's once open reservations settle


@dataclass(slots=True)
class Choice:
    statuses: Bytes  # OK where the pod may go
    unit: PolicyUnit | None = None
    contests: list[Contest] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # for each unit that was reached

    @property
    def last(self) -> Outcome:
        return self.outcomes[-1] if self.outcomes else Outcome.NO_FIT

    @property
    def is_on_hold(self) -> bool:
        """There may well be room, and we will know in a moment."""
        return self.last in (Outcome.RESERVED, Outcome.PROBING, Outcome.PREEMPTING)


def unit_nodes(nodes: Nodes, unit: Unit) -> Mask:
    def build() -> Mask:
        mask = nodes.labels.matching(unit.selector)
        return mask & (nodes.virtual == unit.is_virtual) if unit.resource else mask

    return nodes.labels.memo(unit.fingerprint, build)


@kernel
def _within(rows: Ints, members: Mask, statuses: Bytes, at_least: int, outside: int) -> Bytes:
    seen = np.empty_like(statuses)
    for index in range(len(rows)):
        seen[index] = max(statuses[index], at_least, (not members[unsigned(rows[index])]) * outside)
    return seen


@kernel
def _mark_as_later(rows: Ints, members: Mask, outside: int, later: int, statuses: Bytes) -> None:
    for index in range(len(rows)):
        is_unfiltered = members[unsigned(rows[index])] & (statuses[index] == outside)
        statuses[index] -= is_unfiltered * (outside - later)


def choose_among(statuses: Bytes) -> Choice:
    """Within one unit, or among the whole offer for a pod with no policy."""
    best = severity_of(mildest(statuses))
    contests: list[Contest] = []
    if Severity.NONE < best <= Severity.RESERVED:
        contests.append(waive(statuses, Severity.RESERVED.value) == OK)
    if best == Severity.MAYBE_SOFT:
        statuses = waive(statuses, best)
    if best <= Severity.MAYBE_SOFT:
        return Choice(statuses, None, contests, [Outcome.CHOSEN])
    return Choice(statuses, None, contests, [Outcome.RESERVED if best == Severity.MAYBE_HARD else Outcome.NO_FIT])


def _has_room_in(context: SchedulingContext, unit: PolicyUnit, surge: bool, victims: Collection[Pod] = ()) -> bool:
    return context.has_room(unit, without=victims) or (surge and waits.may_surge(context, unit, victims))


def _seen_from(
    context: SchedulingContext, unit: PolicyUnit, members: Mask, statuses: Bytes, has_room: bool, surge: bool
) -> Bytes:
    """The rules' statuses, raised by the unit's own."""
    if sold_out := context.cluster.inventory.rows_without(context.pod.labels, unit.spec.labels, context.now):
        statuses = np.maximum(statuses, np.isin(context.rows, sold_out) * np.uint8(OUT_OF_STOCK.code))
    if context.victims and not has_room:
        stays_full = [not (victims and _has_room_in(context, unit, surge, victims)) for victims in context.victims]
        statuses, has_room = np.maximum(statuses, np.array(stays_full) * np.uint8(UNIT_FULL.code)), True
    if context.cluster.is_watched:  # a node that we have not seen may be this unit's
        nodes = context.cluster.nodes
        members = nodes.labels.memo(("or unseen", unit.spec.fingerprint), lambda: members | ~nodes.present)
    return _within(context.rows, members, statuses, OK if has_room else UNIT_FULL.code, OUTSIDE_UNITS.code)


def walk(context: SchedulingContext, policy: Policy, statuses: Bytes, *, surge: bool) -> Choice:
    """With `surge`, a full unit may lend the pod a place."""
    if policy.missing_labels(context.pod):
        return Choice(np.full_like(statuses, MISSING_LABEL.code))
    nodes, first = context.cluster.nodes, context.promised.position if context.promised else 0
    choice = Choice(np.full(len(statuses), OUTSIDE_UNITS.code, np.uint8), outcomes=[Outcome.NO_FIT] * first)
    preempt_first, plugins = False, context.cluster[Profile].plugins
    for unit in policy.units[first:]:
        members, has_room = unit_nodes(nodes, unit.spec), _has_room_in(context, unit, surge)
        local = choose_among(_seen_from(context, unit, members, statuses, has_room, surge))
        outcome = local.last if has_room or local.last is Outcome.CHOSEN else Outcome.FULL
        choice.contests += local.contests
        if not has_room and context.has_room(unit, with_reserved=False):
            choice.contests.append(unit)
        if outcome is Outcome.CHOSEN and preempt_first:
            choice.outcomes.append(Outcome.PREEMPTING)
            break
        np.minimum(choice.statuses, local.statuses, out=choice.statuses)
        is_passed_over = outcome in (Outcome.FULL, Outcome.NO_FIT)
        is_kept = is_passed_over and waits.must_wait(context.pod, unit, has_room, context.now)
        if is_kept and waits.is_worth_waiting(context, unit, members):
            outcome = Outcome.WAITING
        elif outcome is Outcome.NO_FIT and waits.needs_probe(context, members):
            outcome = Outcome.PROBING
        elif outcome is Outcome.NO_FIT and any(one.is_about_to_open(context, members) for one in plugins):
            outcome = Outcome.RESERVED
        choice.outcomes.append(outcome)
        if outcome is Outcome.CHOSEN:
            choice.unit = unit
        if outcome not in (Outcome.FULL, Outcome.NO_FIT):
            break
        preempt_first = preempt_first or (has_room and waits.awaits_preemption(context, unit, members))
    for spec in policy.spec.units[len(choice.outcomes) - (choice.last is Outcome.PREEMPTING) :]:
        _mark_as_later(context.rows, unit_nodes(nodes, spec), OUTSIDE_UNITS.code, LATER_UNIT.code, choice.statuses)
    return choice


def explain(context: SchedulingContext, policy: Policy, status: Status, row: int) -> Detail:
    numbers = ", ".join(str(index + 1) for index in context.cluster.policies.units_on(policy, row))
    remedies = {
        OUT_OF_STOCK: "wait for stock, or add a unit with another compute class",
        LATER_UNIT: "make room in the earlier unit, or change whenTryNextUnits",
        UNIT_FULL: "raise the unit's max or maxResources, or remove one of its pods",
        MISSING_LABEL: f"give the pod the label {', '.join(policy.missing_labels(context.pod))}",
        OUTSIDE_UNITS: "add a unit that selects these nodes",
    }
    return Detail(numbers and f"unit {numbers}", remedies[status])

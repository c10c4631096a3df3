"""ResourcePolicy: walk the units in order, and stop at the first that has room or must be waited for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from extender.base.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.scheduling import waits
from extender.scheduling.plugin import Profile
from extender.scheduling.verdict import OK, Detail, Severity, Verdict, mildest, severity_of, verdict, waive
from extender.scheduling.view import View
from extender.state.nodes.nodes import Nodes
from extender.state.pods.pods import Pod
from extender.state.units.policy import Policy, Seat
from extender.state.units.policy_spec import Unit

OUT_OF_STOCK = verdict(Severity.HARD, "policy", "node(s) were out of stock for the compute class")
LATER_UNIT = verdict(Severity.UNIT, "policy", "node(s) came after the ResourcePolicy unit to be tried first")
UNIT_FULL = verdict(Severity.UNIT, "policy", "node(s) were in a ResourcePolicy unit at its cap")
MISSING_LABEL = verdict(Severity.UNIT, "policy", "node(s) were refused as the pod lacks a label in matchLabelKeys")
OUTSIDE_UNITS = verdict(Severity.OUTSIDE, "policy", "node(s) were in no unit of the pod's ResourcePolicy")


class Outcome(Enum):
    CHOSEN = "has room"
    FULL = "at its cap"
    NO_FIT = "no node fits"
    WAITING = "waited for"
    CLAIMED = "held by pods being placed"
    PROBING = "not on offer with the nominated node"
    PREEMPTING = "tried after preemption in an earlier unit"


Contest = Seat | Mask  # a unit, or nodes of the offer, that could be the pod's once open claims settle


@dataclass(slots=True)
class Choice:
    verdicts: Bytes  # OK where the pod may go
    seat: Seat | None = None
    contests: list[Contest] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # for each unit that was reached

    @property
    def last(self) -> Outcome:
        return self.outcomes[-1] if self.outcomes else Outcome.NO_FIT

    @property
    def is_on_hold(self) -> bool:
        """There may well be room, and we will know in a moment."""
        return self.last in (Outcome.CLAIMED, Outcome.PROBING, Outcome.PREEMPTING)


def unit_nodes(nodes: Nodes, unit: Unit) -> Mask:
    def build() -> Mask:
        mask = nodes.labels.matching(unit.node_selector)
        if unit.node_selector or unit.is_virtual:  # otherwise a node not yet seen will do as well as any
            mask &= nodes.present
        return mask & (nodes.virtual == unit.is_virtual) if unit.resource else mask

    return nodes.labels.memo(unit.fingerprint, build)


@kernel
def _within(rows: Ints, members: Mask, verdicts: Bytes, at_least: int, outside: int) -> Bytes:
    seen = np.empty_like(verdicts)
    for offer in range(len(rows)):
        seen[offer] = max(verdicts[offer], at_least, (not members[unsigned(rows[offer])]) * outside)
    return seen


@kernel
def _mark_as_later(rows: Ints, members: Mask, outside: int, later: int, verdicts: Bytes) -> None:
    for offer in range(len(rows)):
        is_unjudged = members[unsigned(rows[offer])] & (verdicts[offer] == outside)
        verdicts[offer] -= is_unjudged * (outside - later)


def choose_among(verdicts: Bytes) -> Choice:
    """Within one unit, or among the whole offer for a pod with no policy."""
    best = severity_of(mildest(verdicts))
    contests: list[Contest] = []
    if Severity.NONE < best <= Severity.CLAIMED:
        contests.append(waive(verdicts, Severity.CLAIMED.value) == OK)
    if best == Severity.MAYBE_SOFT:
        verdicts = waive(verdicts, best)
    if best <= Severity.MAYBE_SOFT:
        return Choice(verdicts, None, contests, [Outcome.CHOSEN])
    return Choice(verdicts, None, contests, [Outcome.CLAIMED if best == Severity.MAYBE_HARD else Outcome.NO_FIT])


def _has_seat(view: View, seat: Seat, surge: bool, victims: Collection[Pod] = ()) -> bool:
    return view.has_room(seat, without=victims) or (surge and waits.may_surge(view, seat, victims))


def _seen_from(view: View, seat: Seat, members: Mask, verdicts: Bytes, has_room: bool, surge: bool) -> Bytes:
    """The rules' verdicts, raised by the unit's own."""
    if sold_out := view.cluster.inventory.rows_without(view.pod.labels, seat.unit.labels, view.now):
        verdicts = np.maximum(verdicts, np.isin(view.rows, sold_out) * np.uint8(OUT_OF_STOCK.code))
    if view.victims and not has_room:
        stays_full = np.array([not (victims and _has_seat(view, seat, surge, victims)) for victims in view.victims])
        verdicts, has_room = np.maximum(verdicts, stays_full * np.uint8(UNIT_FULL.code)), True
    if view.cluster.is_watched:  # a node that we have not seen may be this unit's
        nodes = view.cluster.nodes
        members = nodes.labels.memo(("or unseen", seat.unit.fingerprint), lambda: members | ~nodes.present)
    return _within(view.rows, members, verdicts, OK if has_room else UNIT_FULL.code, OUTSIDE_UNITS.code)


def walk(view: View, policy: Policy, verdicts: Bytes, *, surge: bool) -> Choice:
    """With `surge`, a full unit may lend the pod a seat."""
    if policy.missing_labels(view.pod):
        return Choice(np.full_like(verdicts, MISSING_LABEL.code))
    nodes, first = view.cluster.nodes, view.promised.position if view.promised else 0
    choice = Choice(np.full(len(verdicts), OUTSIDE_UNITS.code, np.uint8), outcomes=[Outcome.NO_FIT] * first)
    preempt_first, plugins = False, view.cluster[Profile].plugins
    for seat in policy.seats[first:]:
        members, has_room = unit_nodes(nodes, seat.unit), _has_seat(view, seat, surge)
        local = choose_among(_seen_from(view, seat, members, verdicts, has_room, surge))
        outcome = local.last if has_room or local.last is Outcome.CHOSEN else Outcome.FULL
        choice.contests += local.contests
        if not has_room and view.has_room(seat, with_claims=False):
            choice.contests.append(seat)
        if outcome is Outcome.CHOSEN and preempt_first:
            choice.outcomes.append(Outcome.PREEMPTING)
            break
        np.minimum(choice.verdicts, local.verdicts, out=choice.verdicts)
        is_kept = outcome in (Outcome.FULL, Outcome.NO_FIT) and waits.must_wait(view.pod, seat, has_room, view.now)
        if is_kept and waits.is_worth_waiting(view, seat, members):
            outcome = Outcome.WAITING
        elif outcome is Outcome.NO_FIT and waits.needs_probe(view, members):
            outcome = Outcome.PROBING
        elif outcome is Outcome.NO_FIT and any(one.is_about_to_open(view, members) for one in plugins):
            outcome = Outcome.CLAIMED
        choice.outcomes.append(outcome)
        if outcome is Outcome.CHOSEN:
            choice.seat = seat
        if outcome not in (Outcome.FULL, Outcome.NO_FIT):
            break
        preempt_first = preempt_first or (has_room and waits.awaits_preemption(view, seat, members))
    for unit in policy.spec.units[len(choice.outcomes) - (choice.last is Outcome.PREEMPTING) :]:
        _mark_as_later(view.rows, unit_nodes(nodes, unit), OUTSIDE_UNITS.code, LATER_UNIT.code, choice.verdicts)
    return choice


def explain(view: View, policy: Policy, verdict: Verdict, row: int) -> Detail:
    numbers = ", ".join(str(index + 1) for index in view.cluster.policies.units_on(policy, row))
    remedies = {
        OUT_OF_STOCK: "wait for stock, or add a unit with another compute class",
        LATER_UNIT: "make room in the earlier unit, or change whenTryNextUnits",
        UNIT_FULL: "raise the unit's max or maxResources, or remove one of its pods",
        MISSING_LABEL: f"give the pod the label {', '.join(policy.missing_labels(view.pod))}",
        OUTSIDE_UNITS: "add a unit that selects these nodes",
    }
    return Detail(numbers and f"unit {numbers}", remedies[verdict])

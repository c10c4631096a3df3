"""ResourcePolicy: walk the units in order, and stop at the first that has room or must be waited for."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from extender.cluster.nodes import Nodes
from extender.cluster.pods import REVISION_LABEL, Pod
from extender.cluster.policy import Policy, Seat
from extender.cluster.policy_spec import Unit
from extender.jit import Bytes, Ints, Mask, kernel, unsigned
from extender.placement.case import Case
from extender.placement.verdict import Verdict

PREEMPTION_GRACE = 1.5  # for kube-scheduler to nominate a node before the pod moves on
PROBE_SECONDS = 5


class Outcome(Enum):
    CHOSEN = "has room"
    FULL = "at its cap"
    NO_FIT = "no node fits"
    WAITING = "waited for"
    CLAIMED = "held by pods being placed"
    PROBING = "not on offer with the nominated node"
    PREEMPTING = "tried after preemption in an earlier unit"


@dataclass(slots=True)
class Choice:
    verdicts: Bytes  # OK where the pod may go
    seat: Seat | None = None
    contended: bool = False  # the result could be better once open claims settle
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
def _within(rows: Ints, members: Mask, verdicts: Bytes, at_least: int) -> Bytes:
    seen = np.empty_like(verdicts)
    for offer in range(len(rows)):
        seen[offer] = max(verdicts[offer], at_least, (not members[unsigned(rows[offer])]) * Verdict.OUTSIDE_UNITS.value)
    return seen


@kernel
def _mark_as_later(rows: Ints, members: Mask, verdicts: Bytes) -> None:
    for offer in range(len(rows)):
        is_unjudged = members[unsigned(rows[offer])] & (verdicts[offer] == Verdict.OUTSIDE_UNITS.value)
        verdicts[offer] -= is_unjudged * (Verdict.OUTSIDE_UNITS.value - Verdict.LATER_UNIT.value)


def unit_verdicts(case: Case, seat: Seat, verdicts: Bytes, *, has_room: bool = True) -> Bytes:
    """The other rules' verdicts as seen from one unit."""
    cluster = case.cluster
    if sold_out := cluster.stock.rows_without(case.pod.labels, seat.unit.labels, case.now):
        verdicts = np.maximum(verdicts, np.isin(case.rows, sold_out) * np.uint8(Verdict.OUT_OF_STOCK))
    return _within(
        case.rows, unit_nodes(cluster.nodes, seat.unit), verdicts, 0 if has_room else Verdict.UNIT_FULL.value
    )


def choose_among(verdicts: Bytes) -> Choice:
    """For nodes of equal standing: one unit, or the whole offer for a pod with no policy."""
    best = int(np.minimum.reduce(verdicts, initial=Verdict.OUTSIDE_UNITS.value))
    contended = Verdict.OK < best <= Verdict.CLAIMED_IP
    if best == Verdict.MAYBE_HOT:  # at worst, and an estimate at that: not worth a refusal
        verdicts = verdicts * (verdicts != best)
    if best <= Verdict.MAYBE_HOT:
        return Choice(verdicts, None, contended, [Outcome.CHOSEN])
    return Choice(verdicts, None, contended, [Outcome.CLAIMED if best == Verdict.MAYBE_NO_IP else Outcome.NO_FIT])


def must_wait(seat: Seat, pod: Pod, has_room: bool, now: float) -> bool:
    """Whether whenTryNextUnits keeps the pod at a unit that cannot take it now."""
    waiting, unit = seat.policy.spec.when_try_next_units, seat.unit
    match waiting.policy:
        case "ExceedMax":
            return has_room and unit.is_capped
        case "TimeoutOrExceedMax" | "Timeout":
            worth_waiting = has_room and (unit.is_capped or unit.awaits_scaling) and unit.resource != "acs"
            return worth_waiting and now < pod.created + waiting.timeout
        case "LackResourceAndNoTerminating":
            return seat.policy.terminating[seat.position] > 0
    return False


def may_surge(case: Case, seat: Seat) -> bool:
    """Whether the pod may take the seat of one that its rollout will remove only once this one runs."""
    pod, policy = case.pod, seat.policy
    if not (pod.workload and pod.workload.kind == "Deployment" and policy.spec.ignore_terminating_pod):
        return False
    if case.now < pod.created + case.cluster.config.policy.rollout_stuck_after:
        return False

    def is_outgoing(other: Pod) -> bool:
        is_other_revision = other.labels.get(REVISION_LABEL) != pod.labels.get(REVISION_LABEL)
        return other.workload == pod.workload and is_other_revision and other.created <= pod.created

    outgoing = next(filter(is_outgoing, policy.tally(seat.position, pod).pods), None)
    if outgoing is None or not policy.has_room(seat.position, pod, without=[outgoing]):
        return False
    # While a new pod is still on its way to Ready, the rollout is slow and not stuck.
    arriving = (other for members in policy.members for other in members if not other.ready)
    claimed = (claim.pod for claim in case.cluster.claims.open.values() if claim.pod.uid != pod.uid)
    return not any(other.workload == pod.workload and not is_outgoing(other) for other in (*arriving, *claimed))


def _needs_probe(case: Case, unit: Unit) -> bool:
    """kube-scheduler offers a nominated node alone, and all the others only if we refuse it."""
    pending, probed_at, nodes = case.pod.pending, case.history.probed_at, case.cluster.nodes
    if len(case.rows) != 1 or not pending or nodes.row_of.get(pending.nominated_node) != case.rows[0]:
        return False
    members = unit_nodes(nodes, unit)
    is_fresh = probed_at is None or case.now > probed_at + PROBE_SECONDS
    return is_fresh and not members[case.rows[0]] and bool((members & nodes.present).any())


def _awaits_preemption(case: Case, seat: Seat) -> bool:
    pod, nodes, asked_at = case.pod, case.cluster.nodes, case.history.preemption_asked_at
    if seat.policy.spec.preempt_policy != "BeforeNextUnit" or seat.unit.is_virtual:
        return False
    members = unit_nodes(nodes, seat.unit) & nodes.present
    nominated = nodes.row_of.get(pod.pending.nominated_node if pod.pending else "", 0)
    if members[nominated] and any(other.terminating for other in nodes.details[nominated].pods):
        return True
    has_victims = bool((nodes.lowest_priority[members] < pod.priority).any())
    had_its_chance = asked_at is not None and case.now >= asked_at + PREEMPTION_GRACE
    return has_victims and pod.spec.preemption_policy != "Never" and not had_its_chance


def choose_unit(case: Case, policy: Policy, verdicts: Bytes, *, surge: bool = False) -> Choice:
    pod = case.pod
    if policy.missing_labels(pod):
        return Choice(np.full_like(verdicts, Verdict.MISSING_LABEL))
    choice = Choice(np.full(len(verdicts), Verdict.OUTSIDE_UNITS.value, np.uint8))
    preempt_first = False
    for position, seat in enumerate(policy.seats):
        has_room = policy.has_room(position, pod) or (surge and may_surge(case, seat))
        local = choose_among(unit_verdicts(case, seat, verdicts, has_room=has_room))
        outcome = local.last if has_room else Outcome.FULL
        choice.contended |= local.contended or (not has_room and policy.has_room(position, pod, with_claims=False))
        if outcome is Outcome.CHOSEN and preempt_first:
            choice.outcomes.append(Outcome.PREEMPTING)
            break
        np.minimum(choice.verdicts, local.verdicts, out=choice.verdicts)
        if outcome in (Outcome.FULL, Outcome.NO_FIT) and must_wait(seat, pod, has_room, case.now):
            outcome = Outcome.WAITING
        elif outcome is Outcome.NO_FIT and _needs_probe(case, seat.unit):
            outcome = Outcome.PROBING
        choice.outcomes.append(outcome)
        if outcome is Outcome.CHOSEN:
            choice.seat = seat
        if outcome not in (Outcome.FULL, Outcome.NO_FIT):
            break
        preempt_first = preempt_first or (has_room and _awaits_preemption(case, seat))
    for unit in policy.spec.units[len(choice.outcomes) - (choice.last is Outcome.PREEMPTING) :]:
        _mark_as_later(case.rows, unit_nodes(case.cluster.nodes, unit), choice.verdicts)
    return choice

"""The one evaluation behind every verb and tool: rules, unit order, ranking. It changes nothing."""

from dataclasses import dataclass

import numpy as np

from extender.base.jit import Bytes, Ints
from extender.scheduling import units
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Profile, Rule
from extender.scheduling.ranking import Ranking, rank
from extender.scheduling.status import Detail, Severity, Status, waive
from extender.scheduling.units import Choice, Contest, Outcome
from extender.state import Policy, PolicyUnit, Reservation


@dataclass(slots=True)
class Evaluation:
    context: SchedulingContext
    policy: Policy | None
    rules: list[Rule]
    choice: Choice
    relaxed: bool  # the soft rules alone would have rejected every node
    ranking: Ranking

    @property
    def is_rejected(self) -> bool:
        return len(self.ranking.rows) == 0

    def shortlist(self) -> Ints:
        """What filter returns, as indexes into the offer."""
        context = self.context
        picks = self.ranking.shortlist(context.cluster.config.shortlist)
        plugins = context.cluster[Profile].plugins if len(picks) > 1 else ()
        return picks if all(one.may_reserve_widely(context, context.rows.take(picks)) for one in plugins) else picks[:1]

    def reservation_in_the_way(self, since: float) -> Reservation | None:
        """The newest reservation made after that time whose outcome could give the pod a better answer."""
        context, contests = self.context, self.choice.contests
        contested = np.zeros(context.cluster.rows.capacity, np.bool_)
        for contest in contests:
            if not isinstance(contest, PolicyUnit):
                contested[context.rows[contest]] = True
        units = [contest for contest in contests if isinstance(contest, PolicyUnit)]
        for reservation in context.cluster.reservations.unsettled(since):
            unit = reservation.unit
            is_in_the_unit = unit and unit in units and unit.policy.compete(unit.position, reservation.pod, context.pod)
            if reservation is not context.own_reservation and (is_in_the_unit or contested[reservation.rows].any()):
                return reservation
        return None

    def explain(self, status: Status, row: int) -> Detail:
        for rule in self.rules:
            if status in rule.statuses:
                return rule.explain(self.context, status, row)
        assert self.policy
        return units.explain(self.context, self.policy, status, row)


def evaluate(context: SchedulingContext) -> Evaluation:
    known = (rule for rule in context.cluster[Profile].rules if not (rule.relaxes and context.limits_only))
    rules = [one for rule in known if (one := rule.prepare(context))]
    hard = strict = np.zeros(len(context.rows), np.uint8)
    for rule in rules:
        if rule.relaxes and strict is hard:
            strict = hard.copy()
        rule.filter(context, strict)
    if context.limits_only:  # a reservation that may go elsewhere is checked at its own binding
        hard = strict = waive(hard, Severity.MAYBE_HARD.value)
    policy = context.cluster.policies.governing(context.pod)
    choice, relaxed = _choose(context, policy, strict, hard)
    return Evaluation(context, policy, rules, choice, relaxed, rank(context, choice.statuses))


def _choose(context: SchedulingContext, policy: Policy | None, strict: Bytes, hard: Bytes) -> tuple[Choice, bool]:
    """Soft rules give way before a cap does, and hold again for a pod that borrows a place."""
    contests: list[Contest] = []
    for surge in (False, True):
        for statuses in (hard,) if strict is hard else (strict, hard):
            choice = units.walk(context, policy, statuses, surge=surge) if policy else units.choose_among(statuses)
            contests = choice.contests = contests + choice.contests
            if choice.last is Outcome.CHOSEN or choice.is_on_hold:
                return choice, choice.last is Outcome.CHOSEN and statuses is not strict
        if Outcome.FULL not in choice.outcomes or choice.last is Outcome.WAITING:
            break
    return choice, False

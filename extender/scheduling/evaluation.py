"""The one evaluation behind every verb and tool: rules, unit order, ranking. It changes nothing."""

from dataclasses import dataclass

import numpy as np

from extender.base.jit import Bytes, Ints
from extender.scheduling import units
from extender.scheduling.plugin import Profile, Rule
from extender.scheduling.ranking import Ranking, rank
from extender.scheduling.units import Choice, Contest, Outcome
from extender.scheduling.verdict import Detail, Severity, Verdict, waive
from extender.scheduling.view import View
from extender.state.reservations.claims import Claim
from extender.state.units.policy import Policy, Seat


@dataclass(slots=True)
class Evaluation:
    view: View
    policy: Policy | None
    rules: list[Rule]
    choice: Choice
    relaxed: bool  # the soft rules alone would have refused every node
    ranking: Ranking

    @property
    def is_refused(self) -> bool:
        return len(self.ranking.rows) == 0

    def shortlist(self) -> Ints:
        """What filter returns, as indexes into the offer. A pod with preferences of its own gets every node."""
        view = self.view
        picks = self.ranking.shortlist(0 if view.pod.spec.has_soft_preferences else view.cluster.config.shortlist)
        plugins = view.cluster[Profile].plugins if len(picks) > 1 else ()
        return picks if all(one.may_claim_widely(view, view.rows.take(picks)) for one in plugins) else picks[:1]

    def claim_in_the_way(self, since: float) -> Claim | None:
        """The newest claim made after that time whose outcome could give the pod a better answer."""
        view, contests = self.view, self.choice.contests
        contested = np.zeros(view.cluster.rows.capacity, np.bool_)
        for contest in contests:
            if not isinstance(contest, Seat):
                contested[view.rows[contest]] = True
        seats = [contest for contest in contests if isinstance(contest, Seat)]
        for claim in view.cluster.claims.unsettled(since):
            seat = claim.seat
            has_seat = seat and seat in seats and seat.policy.compete(seat.position, claim.pod, view.pod)
            if claim is not view.own_claim and (has_seat or contested[claim.rows].any()):
                return claim
        return None

    def explain(self, verdict: Verdict, row: int) -> Detail:
        for rule in self.rules:
            if verdict in rule.verdicts:
                return rule.explain(self.view, verdict, row)
        assert self.policy
        return units.explain(self.view, self.policy, verdict, row)


def evaluate(view: View) -> Evaluation:
    known = (rule for rule in view.cluster[Profile].rules if not (rule.relaxes and view.limits_only))
    rules = [one for rule in known if (one := rule.prepare(view))]
    hard = strict = np.zeros(len(view.rows), np.uint8)
    for rule in rules:
        if rule.relaxes and strict is hard:
            strict = hard.copy()
        rule.judge(view, strict)
    if view.limits_only:  # a claim that may go elsewhere is checked at its own binding
        hard = strict = waive(hard, Severity.MAYBE_HARD.value)
    policy = view.cluster.policies.governing(view.pod)
    choice, relaxed = _choose(view, policy, strict, hard)
    return Evaluation(view, policy, rules, choice, relaxed, rank(view, choice.verdicts))


def _choose(view: View, policy: Policy | None, strict: Bytes, hard: Bytes) -> tuple[Choice, bool]:
    """Soft rules give way before a cap does, and hold again for a pod that borrows a seat."""
    contests: list[Contest] = []
    for surge in (False, True):
        for verdicts in (hard,) if strict is hard else (strict, hard):
            choice = units.walk(view, policy, verdicts, surge=surge) if policy else units.choose_among(verdicts)
            contests = choice.contests = contests + choice.contests
            if choice.last is Outcome.CHOSEN or choice.is_on_hold:
                return choice, choice.last is Outcome.CHOSEN and verdicts is not strict
        if Outcome.FULL not in choice.outcomes or choice.last is Outcome.WAITING:
            break
    return choice, False

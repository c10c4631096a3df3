"""One decision: hard rules, unit order, ranking, shortlist. It changes nothing."""

from dataclasses import dataclass

import numpy as np

from extender.cluster.policy import Policy
from extender.jit import Bytes, Ints
from extender.placement import ranking
from extender.placement.case import Case
from extender.placement.rules import cache, ip, load, moves
from extender.placement.rules.policy import Choice, Outcome, choose_among, choose_unit
from extender.placement.verdict import Verdict


@dataclass(slots=True)
class Decision:
    case: Case
    policy: Policy | None
    needs: cache.Needs
    choice: Choice
    picks: Ints  # indexes into the offer, the best first; empty if the pod is refused
    relaxed: bool  # the load thresholds alone would have refused every node

    @property
    def rows(self) -> Ints:
        return self.case.rows[self.picks]

    @property
    def is_refused(self) -> bool:
        return len(self.picks) == 0


def hard_verdicts(case: Case, needs: cache.Needs) -> Bytes:
    """From the rules that never relax."""
    verdicts = np.zeros(len(case.rows), np.uint8)
    ip.judge(case, verdicts)
    cache.judge(case, needs, verdicts)
    return verdicts


def decide(case: Case) -> Decision:
    """The pod's own claim, if it has one, must be set aside."""
    needs = cache.needs_of(case.cluster, case.pod)
    policy = case.cluster.policies.governing(case.pod)

    def choose(verdicts: Bytes, surge: bool = False) -> Choice:
        return choose_unit(case, policy, verdicts, surge=surge) if policy else choose_among(verdicts)

    hard = hard_verdicts(case, needs)
    strict = hard.copy()
    load_objects = load.judge(case, strict) | moves.judge(case, strict)
    choice = choose(strict)
    contended = choice.contended
    relaxed = load_objects and choice.last is not Outcome.CHOSEN and not choice.is_on_hold
    if relaxed:
        choice = choose(hard)
    if Outcome.FULL in choice.outcomes and choice.last in (Outcome.FULL, Outcome.NO_FIT):
        choice = choose(hard, surge=True)
    choice.contended |= contended

    picks = moves.steer(case, (choice.verdicts == Verdict.OK.value).nonzero()[0])
    if len(picks):
        rows = case.rows.take(picks)
        picks = picks[ranking.shortlist(case, rows, ranking.rank(case, needs, rows).merit)]
    return Decision(case, policy, needs, choice, picks, relaxed and len(picks) > 0)

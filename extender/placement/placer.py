"""The decision with a memory: claims for the pods that pass, and refusals for those that do not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from extender.cluster.claims import Claim, Stage
from extender.cluster.nodes import UNKNOWN
from extender.cluster.pods import Pod
from extender.cluster.policy import Policy, Seat
from extender.cluster.state import Cluster
from extender.jit import Bytes, Ints
from extender.placement import scoring
from extender.placement.case import Case, History
from extender.placement.decision import Decision, decide, hard_verdicts
from extender.placement.preemption import worth_preempting
from extender.placement.rules import cache
from extender.placement.rules.policy import Choice, Outcome, may_surge, unit_verdicts
from extender.placement.verdict import Verdict

_MAX_REFUSALS = 20_000


class NoRoom(Exception):
    """A hard limit no longer allows the binding."""


@dataclass(slots=True)
class Refusal:
    pod: Pod
    offer_bits: Bytes  # a bit a row, as thousands of refused pods may each have been offered thousands of nodes
    at: float
    history: History
    preempt_before: int | None  # preemption may only serve the units before this one

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(np.unpackbits(self.offer_bits))


class Placer:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.refusals: LRUCache[str, Refusal] = LRUCache(_MAX_REFUSALS)

    def _case(self, pod: Pod, rows: Ints, now: float) -> Case:
        refusal = self.refusals.get(pod.uid)
        return Case(self.cluster, pod, rows, now, refusal.history if refusal else History(), self.cluster.move_for(pod))

    def consider(self, pod: Pod, rows: Ints, now: float) -> Decision:
        """What filter would answer now."""
        case = self._case(pod, rows, now)
        with self.cluster.claims.set_aside(pod.uid) as claim:
            decision = decide(case)
        if claim and claim.stage is Stage.BINDING:
            # Its last binding may have landed. A new claim would replace the only record of that.
            decision.choice = Choice(np.full(len(rows), Verdict.MAYBE_NO_IP, np.uint8), outcomes=[Outcome.CLAIMED])
            decision.picks = decision.picks[:0]
        return decision

    def commit(self, decision: Decision) -> None:
        """Record the answer that filter gives."""
        case, choice, claims = decision.case, decision.choice, self.cluster.claims
        pod, now = case.pod, case.now
        if not decision.is_refused:
            self.refusals.pop(pod.uid, None)
            claims.put(Claim(pod, decision.rows, choice.seat, now))
            return
        if pod.uid in claims.open and claims.open[pod.uid].stage is Stage.OFFERED:
            claims.release(pod.uid)
        asked_at, preempt_before = case.history.preemption_asked_at, 0 if choice.is_on_hold else None
        if choice.last is Outcome.PREEMPTING:
            asked_at, preempt_before = asked_at or now, len(choice.outcomes) - 1
        refusal = self.remember_refusal(pod, case.rows, now)
        refusal.history = History(now if choice.last is Outcome.PROBING else None, asked_at)
        refusal.preempt_before = preempt_before

    def remember_refusal(self, pod: Pod, rows: Ints, now: float) -> Refusal:
        offered = np.zeros(self.cluster.nodes.capacity, np.bool_)
        offered[rows] = True
        refusal = self.refusals[pod.uid] = Refusal(pod, np.packbits(offered), now, History(), None)
        return refusal

    def score(self, pod: Pod, rows: Ints, now: float) -> Ints:
        with self.cluster.claims.set_aside(pod.uid):
            return scoring.score(self._case(pod, rows, now))

    def preempt(self, pod: Pod, rows: Ints, victims: Sequence[Sequence[Pod]], now: float) -> list[int]:
        # Preemption follows its own cycle's filter call at once; an older refusal is from another cycle.
        refusal = self.refusals.get(pod.uid)
        limit = refusal.preempt_before if refusal and now - refusal.at < 5 else None
        with self.cluster.claims.set_aside(pod.uid):
            return worth_preempting(self._case(pod, rows, now), victims, limit)

    def reserve(self, pod: Pod, node: str, now: float) -> Claim:
        """Check the hard limits once more and narrow the pod's claim to one node. Raises NoRoom."""
        cluster = self.cluster
        case = Case(cluster, pod, np.array([cluster.nodes.row_of.get(node, UNKNOWN)]), now)
        old = cluster.claims.release(pod.uid)
        verdicts = hard_verdicts(case, cache.needs_of(cluster, pod))
        verdicts *= verdicts != Verdict.MAYBE_NO_IP.value  # those pods will be checked at their own binding
        if verdicts[0]:
            raise NoRoom(Verdict(verdicts[0]).reason)
        policy = cluster.policies.governing(pod)
        seat = _seat_on_node(case, policy, old.seat if old else None) if policy else None
        claim = Claim(pod, case.rows, seat, now, Stage.BINDING)
        cluster.claims.put(claim)
        return claim


def _seat_on_node(case: Case, policy: Policy, promised: Seat | None) -> Seat:
    if policy.missing_labels(case.pod):
        raise NoRoom(Verdict.MISSING_LABEL.reason)
    best = Verdict.OUTSIDE_UNITS
    for seat in sorted(policy.seats, key=lambda seat: seat != promised):
        has_room = policy.has_room(seat.position, case.pod) or (seat == promised and may_surge(case, seat))
        verdict = Verdict(unit_verdicts(case, seat, np.zeros(1, np.uint8), has_room=has_room)[0])
        if verdict is Verdict.OK:
            return seat
        best = min(best, verdict)
    raise NoRoom(best.reason)

"""The evaluation with a memory: claims for the pods that pass, and refusals for those that do not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from extender.cluster.claims import Claim, Stage
from extender.cluster.pods import Pod
from extender.cluster.policy import Seat
from extender.cluster.rows import UNKNOWN
from extender.cluster.state import Cluster
from extender.jit import Bytes, Ints
from extender.placement import fit, scoring
from extender.placement.evaluation import Evaluation, evaluate
from extender.placement.units import Outcome
from extender.placement.verdict import VERDICTS
from extender.placement.view import History, View

_MAX_REFUSALS = 20_000
_CYCLE_SECONDS = 5  # preemption follows its own cycle's filter call at once; an older refusal is from another cycle
_TRIES_KEPT = 16
_NO_HISTORY = History()


class NoRoom(Exception):
    """A hard limit no longer allows the binding."""


@dataclass(slots=True)
class Refusal:
    pod: Pod
    offer_bits: Bytes  # a bit a row, as thousands of refused pods may each have been offered thousands of nodes
    rows_version: int
    at: float
    history: History
    preempt_before: int | None  # preemption may only serve the units before this one


class Placer:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.refusals: LRUCache[str, Refusal] = LRUCache(_MAX_REFUSALS)
        self._sent_to: LRUCache[str, tuple[str, ...]] = LRUCache(_MAX_REFUSALS)  # by UID, the latest node last

    def offer_of(self, refusal: Refusal) -> Ints:
        """The rows that the pod was offered, but for those that no longer stand for the same node."""
        rows = np.flatnonzero(np.unpackbits(refusal.offer_bits))
        return rows[self.cluster.rows.changed_in[rows] <= refusal.rows_version]

    def consider(self, pod: Pod, rows: Ints, now: float, trials: Sequence[Claim] = ()) -> Evaluation:
        """What filter would answer now."""
        history = self.refusals[pod.uid].history if pod.uid in self.refusals else _NO_HISTORY
        move, tried = self.cluster.move_for(pod), self._sent_to.get(pod.uid, ())
        return evaluate(View(self.cluster, pod, rows, now, history, move, tried, trials=trials))

    def withdraw_offer(self, uid: str) -> None:
        """A pod that comes to filter again has given up the nodes that it was offered."""
        claims = self.cluster.claims
        if uid in claims.open and claims.open[uid].stage is Stage.OFFERED:
            claims.release(uid)

    def commit(self, evaluation: Evaluation) -> Ints:
        """Record filter's answer, and return it as indexes into the offer."""
        view, choice, picks = evaluation.view, evaluation.choice, evaluation.shortlist()
        pod, now = view.pod, view.now
        if len(picks):
            self.refusals.pop(pod.uid, None)
            rows = view.rows.take(picks)
            self.cluster.claims.put(Claim(pod, rows, choice.seat, view.load, now))
            if pod.spec.resource_claims or fit.has_own_volumes(self.cluster, pod.namespace, pod.spec):
                self._sent_to[pod.uid] = (*view.tried[-_TRIES_KEPT:], self.cluster.nodes.names[rows[0]])
            return picks
        self.withdraw_offer(pod.uid)
        asked_at, preempt_before = (view.history or _NO_HISTORY).preemption_asked_at, 0 if choice.is_on_hold else None
        if choice.last is Outcome.PREEMPTING:
            asked_at, preempt_before = asked_at or now, len(choice.outcomes) - 1
        refusal = self.remember_refusal(pod, view.rows, now)
        refusal.history = History(now if choice.last is Outcome.PROBING else None, asked_at)
        refusal.preempt_before = preempt_before
        return picks

    def remember_refusal(self, pod: Pod, rows: Ints, now: float) -> Refusal:
        offered = np.zeros(self.cluster.rows.capacity, np.bool_)
        offered[rows] = True
        refusal = self.refusals[pod.uid] = Refusal(
            pod, np.packbits(offered), self.cluster.rows.version, now, _NO_HISTORY, None
        )
        return refusal

    def _promised(self, pod: Pod) -> Seat | None:
        claim = self.cluster.claims.open.get(pod.uid)
        is_current = claim and claim.seat and claim.seat.policy is self.cluster.policies.governing(pod)
        return claim.seat if claim and is_current else None

    def score(self, pod: Pod, rows: Ints, now: float) -> Ints:
        move, tried = self.cluster.move_for(pod), self._sent_to.get(pod.uid, ())[:-1]
        return scoring.score(evaluate(View(self.cluster, pod, rows, now, None, move, tried, self._promised(pod))))

    def preempt(self, pod: Pod, rows: Ints, victims: Sequence[Collection[Pod]], now: float) -> list[int]:
        """The candidates that the pod could really use, as indexes into the offer. They are all in one unit."""
        evaluation = evaluate(View(self.cluster, pod, rows, now, limits_only=True, victims=victims))
        refusal, seat = self.refusals.get(pod.uid), evaluation.choice.seat
        limit = refusal.preempt_before if refusal and now - refusal.at < _CYCLE_SECONDS else None
        is_too_late = limit is not None and (seat.position if seat else 0) >= limit
        return [] if is_too_late else [int(offer) for offer in evaluation.ranking.offers]

    def reserve(self, pod: Pod, node: str, now: float) -> Claim:
        """Check the hard limits once more and narrow the pod's claim to one node. Raises NoRoom."""
        cluster, promised = self.cluster, self._promised(pod)
        cluster.claims.release(pod.uid)
        rows = np.array([cluster.nodes.row_of.get(node, UNKNOWN)])
        evaluation = evaluate(View(cluster, pod, rows, now, promised=promised, limits_only=True))
        if evaluation.is_refused:
            raise NoRoom(VERDICTS[evaluation.choice.verdicts[0]].reason)
        claim = Claim(pod, rows, evaluation.choice.seat, evaluation.view.load, now, Stage.BINDING)
        cluster.claims.put(claim)
        return claim

"""The evaluation with a memory: claims for the pods that pass, and refusals for those that do not."""

from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from extender.base.jit import Ints
from extender.scheduling import fit, scoring
from extender.scheduling.evaluation import Evaluation, evaluate
from extender.scheduling.plugin import Profile
from extender.scheduling.preemption import Preemption
from extender.scheduling.refusals import MOST_REMEMBERED, NO_HISTORY, Refusals
from extender.scheduling.units import Outcome
from extender.scheduling.verdict import VERDICTS
from extender.scheduling.view import History, Replaced, View
from extender.state.cluster import Cluster
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.pods import Pod
from extender.state.reservations.claims import Claim, Stage
from extender.state.units.policy import Seat

_TRIES_KEPT = 16


class NoRoom(Exception):
    """A hard limit no longer allows the binding."""


class Placer:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.refusals = Refusals(cluster)
        self.preemption = Preemption(cluster, self.refusals)
        self._sent_to: LRUCache[str, tuple[str, ...]] = LRUCache(MOST_REMEMBERED)  # by UID, the latest node last

    def _move_for(self, pod: Pod) -> Replaced | None:
        return next(filter(None, (one.move_for(pod) for one in self.cluster[Profile].plugins)), None)

    def view_of(self, pod: Pod, rows: Ints, now: float, trials: Sequence[Claim] = ()) -> View:
        """As filter would have it now."""
        refusal = self.refusals.by_uid.get(pod.uid)
        history, tried = refusal.history if refusal else NO_HISTORY, self._sent_to.get(pod.uid, ())
        return View(self.cluster, pod, rows, now, history, self._move_for(pod), tried, trials=trials)

    def consider(self, pod: Pod, rows: Ints, now: float) -> Evaluation:
        return evaluate(self.view_of(pod, rows, now))

    def commit(self, evaluation: Evaluation) -> Ints:
        """Record filter's answer, and return it as indexes into the offer."""
        if evaluation.view.pod.version:  # so it is no request typed by hand
            self.cluster.schedulers.note(evaluation.view.pod.scheduler)
        if len(picks := evaluation.shortlist()):
            self._claim(evaluation, evaluation.view.rows.take(picks))
        else:
            self._refuse(evaluation)
        return picks

    def _claim(self, evaluation: Evaluation, rows: Ints) -> None:
        cluster, view, pod = self.cluster, evaluation.view, evaluation.view.pod
        self.refusals.by_uid.pop(pod.uid, None)
        if not cluster.awaits_a_node(pod.uid):
            return
        cluster.claims.put(claim := Claim(pod, rows, evaluation.choice.seat, view.load, view.now))
        if pod.spec.resource_claims or fit.has_own_volumes(cluster, pod.namespace, pod.spec):
            self._sent_to[pod.uid] = (*view.tried[-_TRIES_KEPT:], cluster.nodes.names[rows[0]])
            cluster.holds.follow_volumes(claim)

    def _refuse(self, evaluation: Evaluation) -> None:
        view, choice = evaluation.view, evaluation.choice
        if view.own_claim and view.own_claim.stage in (Stage.OFFERED, Stage.CHOSEN):  # it has given those nodes up
            self.cluster.claims.release(view.pod.uid)
        asked_at, preempt_before = (view.history or NO_HISTORY).preemption_asked_at, 0 if choice.is_on_hold else None
        if choice.last is Outcome.PREEMPTING:
            asked_at, preempt_before = asked_at or view.now, len(choice.outcomes) - 1
        refusal = self.refusals.remember(view.pod, view.rows, view.now)
        refusal.history = History(view.now if choice.last is Outcome.PROBING else None, asked_at)
        refusal.preempt_before = preempt_before
        self.preemption.review_hold(refusal, view.rows)

    def _promised(self, pod: Pod) -> Seat | None:
        claim = self.cluster.claims.open.get(pod.uid)
        is_current = claim and claim.seat and claim.seat.policy is self.cluster.policies.governing(pod)
        return claim.seat if claim and is_current else None

    def score(self, pod: Pod, rows: Ints, now: float) -> Ints:
        move, tried = self._move_for(pod), self._sent_to.get(pod.uid, ())[:-1]
        return scoring.score(evaluate(View(self.cluster, pod, rows, now, None, move, tried, self._promised(pod))))

    def reserve(self, pod: Pod, node: str, now: float) -> Claim:
        """Check the hard limits once more and narrow the pod's claim to one node. Raises NoRoom."""
        cluster, claims = self.cluster, self.cluster.claims
        promised = self._promised(pod)
        rows = np.array([cluster.nodes.row_of.get(node, UNKNOWN)])
        claims.release(pod.uid)
        evaluation = evaluate(View(cluster, pod, rows, now, promised=promised, limits_only=True, is_binding=True))
        if evaluation.is_refused:
            raise NoRoom(VERDICTS[evaluation.choice.verdicts[0]].reason)
        claims.put(claim := Claim(pod, rows, evaluation.choice.seat, evaluation.view.load, now, Stage.BINDING))
        return claim

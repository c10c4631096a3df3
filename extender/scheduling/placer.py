"""The evaluation with a memory: reservations for the pods that pass, and rejections for those that do not."""

from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from extender.base.jit import Ints
from extender.scheduling import fit, scoring
from extender.scheduling.context import History, Replaced, SchedulingContext
from extender.scheduling.evaluation import Evaluation, evaluate
from extender.scheduling.plugin import Profile
from extender.scheduling.preemption import Preemption
from extender.scheduling.rejections import MOST_REMEMBERED, NO_HISTORY, Rejections
from extender.scheduling.status import STATUSES
from extender.scheduling.units import Outcome
from extender.state import UNKNOWN, Cluster, Pod, PolicyUnit, Reservation, Stage

_TRIES_KEPT = 16


class NoRoom(Exception):
    """A hard limit no longer allows the binding."""


class Placer:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.rejections = Rejections(cluster)
        self.preemption = Preemption(cluster, self.rejections)
        self._sent_to: LRUCache[str, tuple[str, ...]] = LRUCache(MOST_REMEMBERED)  # by UID, the latest node last

    def _move_for(self, pod: Pod) -> Replaced | None:
        return next(filter(None, (one.move_for(pod) for one in self.cluster[Profile].plugins)), None)

    def context_of(self, pod: Pod, rows: Ints, now: float, trials: Sequence[Reservation] = ()) -> SchedulingContext:
        """As filter would have it now."""
        rejection = self.rejections.by_uid.get(pod.uid)
        history, tried = rejection.history if rejection else NO_HISTORY, self._sent_to.get(pod.uid, ())
        trials = [*trials, *(held for one in self.cluster[Profile].plugins for held in one.held_against(pod, now))]
        return SchedulingContext(self.cluster, pod, rows, now, history, self._move_for(pod), tried, trials=trials)

    def consider(self, pod: Pod, rows: Ints, now: float) -> Evaluation:
        return evaluate(self.context_of(pod, rows, now))

    def commit(self, evaluation: Evaluation) -> Ints:
        """Record filter's answer, and return it as indexes into the offer."""
        if evaluation.context.pod.version:  # so it is no request typed by hand
            self.cluster.schedulers.note(evaluation.context.pod.scheduler)
        if len(picks := evaluation.shortlist()):
            self._reserve_among(evaluation, evaluation.context.rows.take(picks))
        else:
            self._reject(evaluation)
        return picks

    def _reserve_among(self, evaluation: Evaluation, rows: Ints) -> None:
        cluster, context, pod = self.cluster, evaluation.context, evaluation.context.pod
        self.rejections.by_uid.pop(pod.uid, None)
        if not cluster.awaits_a_node(pod.uid):
            return
        reservation = Reservation(pod, rows, evaluation.choice.unit, context.load, context.now)
        cluster.reservations.put(reservation)
        if pod.spec.resource_claims or fit.has_own_volumes(cluster, pod.namespace, pod.spec):
            self._sent_to[pod.uid] = (*context.tried[-_TRIES_KEPT:], cluster.nodes.names[rows[0]])
            cluster.nominations.follow_volumes(reservation)

    def _reject(self, evaluation: Evaluation) -> None:
        context, choice, own = evaluation.context, evaluation.choice, evaluation.context.own_reservation
        if own and own.stage in (Stage.OFFERED, Stage.CHOSEN):  # it has given those nodes up
            self.cluster.reservations.release(context.pod.uid)
        asked_at, preempt_before = (context.history or NO_HISTORY).preemption_asked_at, 0 if choice.is_on_hold else None
        if choice.last is Outcome.PREEMPTING:
            asked_at, preempt_before = asked_at or context.now, len(choice.outcomes) - 1
        rejection = self.rejections.remember(context.pod, context.rows, context.now)
        rejection.history = History(context.now if choice.last is Outcome.PROBING else None, asked_at)
        rejection.preempt_before = preempt_before
        self.preemption.review_hold(rejection, context.rows)

    def _promised(self, pod: Pod) -> PolicyUnit | None:
        reservation = self.cluster.reservations.open.get(pod.uid)
        unit = reservation.unit if reservation else None
        return unit if unit and unit.policy is self.cluster.policies.governing(pod) else None

    def score(self, pod: Pod, rows: Ints, now: float) -> Ints:
        move, tried = self._move_for(pod), self._sent_to.get(pod.uid, ())[:-1]
        context = SchedulingContext(self.cluster, pod, rows, now, None, move, tried, self._promised(pod))
        return scoring.score(evaluate(context))

    def reserve(self, pod: Pod, node: str, now: float) -> Reservation:
        """Check the hard limits once more and narrow the pod's reservation to one node. Raises NoRoom."""
        cluster, reservations = self.cluster, self.cluster.reservations
        promised = self._promised(pod)
        rows = np.array([cluster.nodes.row_of.get(node, UNKNOWN)])
        reservations.release(pod.uid)
        context = SchedulingContext(cluster, pod, rows, now, promised=promised, limits_only=True, is_binding=True)
        evaluation = evaluate(context)
        if evaluation.is_rejected:
            raise NoRoom(STATUSES[evaluation.choice.statuses[0]].reason)
        reservation = Reservation(pod, rows, evaluation.choice.unit, context.load, now, Stage.BINDING)
        reservations.put(reservation)
        return reservation

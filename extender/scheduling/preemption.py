"""Nobody is killed for nothing: victims only where the pod can then go, and only if no room is coming anyway."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from extender.base.jit import Ints
from extender.kube.resources import BUDGETS
from extender.scheduling.context import SchedulingContext
from extender.scheduling.evaluation import Evaluation, evaluate
from extender.scheduling.plugin import Profile
from extender.scheduling.rejections import Rejection, Rejections
from extender.state import UNKNOWN, Cluster, Pod, Reservation, Stage

_CYCLE_SECONDS = 5  # preemption follows its own cycle's filter call at once; an older rejection is from another cycle
_NOMINATION_SECONDS = 5  # for our watch to show which candidate kube-scheduler took
_RETURN_SECONDS = 15  # for a pod to be woken, and to sit out kube-scheduler's longest back-off
_PATIENCE_SECONDS = 120  # beyond the cool-down; then the room that we expected is taken not to be coming
_MOST_ADDED = 100  # nodes that are looked at beside kube-scheduler's candidates

Victims = dict[str, list[str]]  # UIDs, by node


class Preemption:
    def __init__(self, cluster: Cluster, rejections: Rejections) -> None:
        self._cluster = cluster
        self._rejections = rejections

    def candidates(self, pod: Pod, offer: Victims, now: float, violations: Mapping[str, int] | None = None) -> Victims:
        """Those that the pod could really use, all in one unit. Failing any, one where more victims free an IP.

        As for kube-scheduler, the fewest budget violations come before all else. It has counted those of its offer.
        """
        if not self._cluster.awaits_a_node(pod.uid):
            return {}
        rejection = self._rejections.by_uid.get(pod.uid)
        rejection = rejection if rejection and now - rejection.at < _CYCLE_SECONDS else None
        if rejection and self._awaits_room(pod, rejection, self._rejections.next_feasible(rejection), now):
            return {}
        for choices, is_ours in self._gentlest_first(pod, offer, violations or {}, rejection):
            if choices and (kept := self._serving(pod, choices, rejection, now, only_one=is_ours)):
                return kept
        self._drop_idle_hold(pod, now)
        return {}

    def _gentlest_first(
        self, pod: Pod, offer: Victims, violations: Mapping[str, int], rejection: Rejection | None
    ) -> Iterator[tuple[Victims, bool]]:
        """Sets of candidates with equally many violations, and whether we have added victims to them."""

        def offered_with(count: int) -> Victims:
            return {name: victims for name, victims in offer.items() if violations.get(name, 0) == count}

        yield offered_with(0), False
        extended = self._with_more_victims(pod, offer, rejection)
        has_room_elsewhere = rejection is not None and rejection.preempt_before is not None
        counts = {0} if has_room_elsewhere else {0, *violations.values(), *(count for count, _, _ in extended)}
        for count in sorted(counts):
            if count:
                yield offered_with(count), False
            yield {name: victims for its_count, name, victims in extended if its_count == count}, True

    def _serving(self, pod: Pod, offer: Victims, rejection: Rejection | None, now: float, only_one: bool) -> Victims:
        if not (names := [name for name, victims in offer.items() if self._may_preempt(pod, victims)]):
            return {}
        rows = np.array([self._cluster.nodes.row_of.get(name, UNKNOWN) for name in names], np.int64)
        evaluation = self._once_gone(pod, rows, (uid for name in names for uid in offer[name]), now)
        if not _serves(evaluation, rejection):
            return {}
        passing = evaluation.ranking.positions[:1] if only_one else evaluation.ranking.positions
        kept = {names[index]: offer[names[index]] for index in passing.tolist()}
        # Held from now on, as our watch may show the victim gone before it shows the nomination.
        reservation = self._hold(evaluation, rows[passing], now + _NOMINATION_SECONDS)
        reservation.victims = frozenset(uid for on_node in kept.values() for uid in on_node)
        return kept

    def _may_preempt(self, pod: Pod, uids: list[str]) -> bool:
        cluster = self._cluster
        victims = filter(None, map(cluster.pods.get, uids))
        return all(plugin.may_preempt(pod, victim) for victim in victims for plugin in cluster[Profile].plugins)

    def _with_more_victims(
        self, pod: Pod, offer: Victims, rejection: Rejection | None
    ) -> list[tuple[int, str, list[str]]]:
        """The candidates, and the nodes that filter was offered, with our rules' victims. The cheapest come first.

        Each comes as its budget violations, its name and its victims.
        """
        cluster, nodes = self._cluster, self._cluster.nodes
        if BUDGETS in cluster.unread:
            return []
        fitting = self._rejections.feasible_of(rejection) if rejection else np.empty(0, np.int64)
        fitting = fitting[nodes.lowest_priority[fitting] < pod.priority][:_MOST_ADDED]
        unharmed: Victims = {nodes.names[row]: [] for row in fitting.tolist()}
        found = []
        for name, uids in (unharmed | offer).items():
            victims = [victim for victim in map(cluster.pods.get, uids) if victim]
            row = nodes.row_of.get(name, UNKNOWN)
            if added := [one for plugin in cluster[Profile].plugins for one in plugin.more_victims(pod, row, victims)]:
                everyone = victims + added
                cost = max(-math.inf if one.terminating else one.priority for one in everyone), len(everyone)
                found.append((len(cluster.budgets.split(everyone)[1]), cost, name, uids + [one.uid for one in added]))
        return [(violations, name, uids) for violations, _, name, uids in sorted(found)]

    def review_hold(self, rejection: Rejection, offer: Ints) -> None:
        """For a rejected pod: the room that is held for it is on its way, or is held for nothing."""
        reservation = self._cluster.reservations.nominated.get(rejection.pod.uid)
        if reservation is None or len(held := np.intersect1d(reservation.rows, offer)) == 0:
            self._drop_idle_hold(rejection.pod, rejection.at)
        elif not self._awaits_room(rejection.pod, rejection, held, rejection.at, in_any_unit=True):
            self._cluster.reservations.release(rejection.pod.uid)

    def _drop_idle_hold(self, pod: Pod, now: float) -> None:
        """kube-scheduler may keep a nomination long after another pod has taken that node."""
        cluster, reservation = self._cluster, self._cluster.reservations.nominated.get(pod.uid)
        if reservation and reservation.lasts_until <= now:
            there = cluster.nodes.details[reservation.rows[0]].pods
            if not any(other.terminating or other.uid in reservation.victims for other in there):
                cluster.reservations.release(pod.uid)

    def _awaits_room(
        self, pod: Pod, rejection: Rejection, rows: Ints, now: float, *, in_any_unit: bool = False
    ) -> bool:
        """Whether one of these nodes will take the pod once IPs have cooled and its own victims are gone."""
        cluster, since = self._cluster, rejection.patient_since or now
        cooldown = max(one.release_delay() for one in cluster[Profile].plugins)
        own = cluster.reservations.nominated.get(pod.uid)
        if len(rows) == 0 or now > since + cooldown + _PATIENCE_SECONDS:
            return False
        # Other preemptors' holds count against the pod, so their victims must count as gone too.
        others = (one.victims for one in cluster.reservations.nominated.values() if own and len(one.rows) == 1)
        evaluation = self._once_gone(pod, rows, frozenset[str]().union(own.victims if own else (), *others), now)
        if not _serves(evaluation, None if in_any_unit else rejection):
            return False
        passing = evaluation.ranking.rows
        held = np.intersect1d(passing, own.rows) if own else passing[:0]
        reservation = self._hold(evaluation, (held if len(held) else passing)[:1], now + cooldown + _RETURN_SECONDS)
        reservation.victims, rejection.patient_since = own.victims if own else frozenset(), since
        return True

    def _once_gone(self, pod: Pod, rows: Ints, victims: Iterable[str], now: float) -> Evaluation:
        """A victim may be bound, or on its way to its node."""
        cluster, by_row = self._cluster, defaultdict[int, list[Pod]](list)
        for uid in set(victims):
            if (reservation := cluster.reservations.open.get(uid)) and len(reservation.rows) == 1:
                by_row[int(reservation.rows[0])].append(reservation.pod)
            elif victim := cluster.pods.get(uid):
                by_row[victim.row].append(victim)
        by_position = [by_row.get(row, ()) for row in rows.tolist()]
        return evaluate(SchedulingContext(cluster, pod, rows, now, limits_only=True, victims=by_position))

    def _hold(self, evaluation: Evaluation, rows: Ints, until: float) -> Reservation:
        context, unit = evaluation.context, evaluation.choice.unit
        reservation = Reservation(context.pod, rows.copy(), unit, context.load, context.now, Stage.NOMINATED, until)
        self._cluster.reservations.put(reservation)
        return reservation


def _serves(evaluation: Evaluation, rejection: Rejection | None) -> bool:
    unit, limit = evaluation.choice.unit, rejection.preempt_before if rejection else None
    return not evaluation.is_rejected and (limit is None or (unit.position if unit else 0) < limit)

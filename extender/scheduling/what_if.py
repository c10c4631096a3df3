"""The one planner: where would these pods go, one after another? It reserves nothing in the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from extender.base.jit import Ints, Mask
from extender.scheduling import fit
from extender.scheduling.context import Replaced, SchedulingContext
from extender.scheduling.evaluation import evaluate
from extender.scheduling.plugin import Profile, ScorePlugin
from extender.scheduling.scorers.taints import TaintToleration
from extender.state import UNKNOWN, Cluster, Load, Pod, PolicyUnit, Reservation


class Terms(NamedTuple):
    """What a caller accepts of a placement."""

    later_unit: bool = True  # than that of the pod that is replaced
    relaxed_rules: bool = True  # or a place that is only lent
    worse_spread: bool = True
    uneven_zones: bool = False  # though the spread may not get worse otherwise
    worse_preferences: bool = True
    our_rules: bool = True  # otherwise kube-scheduler's filters alone decide
    pick: Callable[[Ints], int] | None = None  # among the rows that pass; by default, the best


class Placement(NamedTuple):
    trial: Reservation
    node: str
    replacing: Pod | None


class NoPlace(Enum):
    NO_FIT = auto()  # by kube-scheduler's filters
    REFUSED = auto()  # by our rules, or the terms


def _more_crowded(context: SchedulingContext, source: int, uneven_zones: bool) -> Mask:
    """The nodes that have more of the pod's peers than its old one, on them or in their zone."""
    peers = context.peers_by_row()
    in_zone = context.peers_in_zone(peers)
    most_in_zone = in_zone[source]
    if uneven_zones and most_in_zone:  # its zone keeps a replica, and no other gets a majority
        most_in_zone = max(most_in_zone, (peers.sum() + 1) // 2 - 1)
    crowded: Mask = (peers > peers[source]) | (in_zone > most_in_zone)
    return crowded


def _less_preferred(context: SchedulingContext, source: int) -> Mask:
    """The nodes that meet some preference of the pod less than its old one."""
    rows, worse = np.append(context.rows, source), np.zeros(context.cluster.nodes.capacity, np.bool_)
    for kind in context.cluster[Profile].scorers:
        plugin = kind.prepare(context) if issubclass(kind, ScorePlugin) else None
        if plugin and (plugin.is_preference or isinstance(plugin, TaintToleration)):
            scores = plugin.normalized(context, rows)
            worse[rows[scores < scores[-1]]] = True
    return worse


def _unwanted(context: SchedulingContext, terms: Terms, source: int) -> Mask:
    unwanted = np.zeros(context.cluster.nodes.capacity, np.bool_)
    if not terms.worse_spread and context.pod.peers:
        has_own = bool(context.pod.spec.topology_spread_constraints)
        unwanted |= _more_crowded(context, source, terms.uneven_zones and not has_own)
    return unwanted if terms.worse_preferences else unwanted | _less_preferred(context, source)


@dataclass
class WhatIf:
    cluster: Cluster
    now: float
    trials: list[Reservation] = field(default_factory=list)
    leaving: list[Pod] = field(default_factory=list)

    def branch(self, *placements: Placement) -> "WhatIf":
        """A copy with these made too, which is dropped to take them back."""
        twin = replace(self, trials=self.trials.copy(), leaving=self.leaving.copy())
        for placement in placements:
            twin.make(placement)
        return twin

    def make(self, placement: Placement) -> None:
        self.trials.append(placement.trial)
        self.leaving += filter(None, [placement.replacing])

    def receives(self, row: int) -> bool:
        return any(trial.rows[0] == row for trial in self.trials)

    def place(
        self,
        pod: Pod,
        terms: Terms,
        *,
        replacing: Pod | None = None,
        among: Mask | None = None,
        avoiding: Mask | None = None,
        move: Replaced | None = None,
    ) -> Placement | NoPlace:
        """The pod is offered only the nodes `among`. Those that we are `avoiding` still count in the order of units."""
        cluster = self.cluster
        uids = dict.fromkeys(one.uid for one in (*self.leaving, replacing) if one)
        leaving = [cluster.pods[uid] for uid in uids if uid in cluster.pods]  # as they are now
        rows = fit.feasible_rows(cluster, pod, self.trials, leaving)
        rows = rows if among is None else rows[among[rows]]
        if len(rows) == 0:
            return NoPlace.NO_FIT
        if not terms.our_rules:
            row = terms.pick(rows) if terms.pick else rows[0]
            return self._placement(pod, row, None, pod.resources.estimate, replacing)
        context = SchedulingContext(cluster, pod, rows, self.now, move=move, trials=self.trials, leaving=leaving)
        context.is_ranked = terms.pick is None and avoiding is None
        return self.place_in(context, terms, replacing, avoiding)

    def place_in(
        self, context: SchedulingContext, terms: Terms, replacing: Pod | None = None, avoiding: Mask | None = None
    ) -> Placement | NoPlace:
        """For a caller that knows the offer. The context must hold our trials."""
        evaluation, cluster = evaluate(context), self.cluster
        unit, ranking = evaluation.choice.unit, evaluation.ranking
        old_unit = cluster.policies.scale_in_unit(cluster.pods.get(replacing.uid, replacing)) if replacing else None
        if evaluation.is_rejected or (not terms.later_unit and unit and old_unit and unit.position > old_unit.position):
            return NoPlace.REFUSED
        if not terms.relaxed_rules and (evaluation.relaxed or (unit and not context.has_room(unit))):
            return NoPlace.REFUSED
        # Only an earlier unit comes before spread.
        if replacing and not (terms.worse_spread and terms.worse_preferences) and unit == old_unit:
            unwanted = _unwanted(context, terms, cluster.nodes.row_of.get(replacing.node, UNKNOWN))
            avoiding = unwanted if avoiding is None else avoiding | unwanted
        if avoiding is not None:
            if avoiding[ranking.rows].all():
                return NoPlace.REFUSED
            ranking = evaluate(replace(context, rows=ranking.rows[~avoiding[ranking.rows]], is_ranked=True)).ranking
        row = terms.pick(ranking.rows) if terms.pick else ranking.rows[ranking.best(1)[0]]
        cpu, memory = map(max, context.load, context.move.load if context.move else context.load)
        return self._placement(context.pod, row, unit, (cpu, memory), replacing)

    def _placement(self, pod: Pod, row: int, unit: PolicyUnit | None, load: Load, replacing: Pod | None) -> Placement:
        trial = Reservation(pod, np.array([row]), unit, load, self.now)
        return Placement(trial, self.cluster.nodes.names[row], replacing)

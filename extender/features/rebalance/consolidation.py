"""Empties whole nodes by real use, the dearest first. An autoscaler, or a person, then removes them."""

from collections.abc import Generator, Hashable, Iterator

import numpy as np

from extender.base.jit import Mask
from extender.features.prices.prices import Prices
from extender.features.rebalance import spare_nodes
from extender.features.rebalance.hot_nodes import MOVED
from extender.features.rebalance.planning import NO_WORSE_OFF, Plan, Planning, Step
from extender.moves.candidate import Candidate
from extender.moves.proposal import Aim
from extender.scheduling import Profile
from extender.state import Cluster, Pod

EMPTYING, WOULD_EMPTY, STAYS, REOPENED = "EmptyingNode", "WouldEmptyNode", "NodeStays", "NodeReopened"
SURVIVES_AFTER = 1500  # seconds; Cluster Autoscaler takes ten minutes, and may first pause for as long
_TERMS = NO_WORSE_OFF._replace(worse_preferences=False)
_ROUNDS_BETWEEN_TRIES = 5
_TRIED_IN_A_ROUND = 20
_LIGHT_BELOW = 0.25  # of a node: nobody asks why a fuller one stays


def pods_to_move(cluster: Cluster, name: str) -> list[Pod]:
    pods = cluster.nodes.details[cluster.nodes.row_of.get(name, 0)].pods
    return [pod for pod in pods if pod.is_reschedulable and not pod.release]


class Consolidation:
    name, reason, aim, needs_usage = "consolidation", MOVED, Aim.PRICE, True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.closed = cluster.nodes.named(cluster.nodes.emptying)  # the nodes that should have our taint
        self._pool_of: dict[str, Hashable] = {}  # of those
        self._shrinking: set[Hashable] = set()  # the pools that have lost a node that we closed
        self._empty_since: dict[str, float] = {}
        self._spare_since: dict[str, float] = {}
        self._resting_until: dict[str, float] = {}
        self._node, self._has_plan = "", False  # of the latest batch

    def batches(self, planning: Planning) -> Iterator[list[Pod]]:
        """No further node is begun while one waits for its moves, as it would take the room that they need."""
        self._note_empty_nodes(planning)
        busy = self.closed & {move.source for move in planning.gate.under_way}
        for name in sorted(self.closed - busy - self._empty_since.keys()):
            yield from self._try(planning, name)
        if not any(pods_to_move(self._cluster, name) for name in busy):
            yield from self._try_others(planning)

    def _note_empty_nodes(self, planning: Planning) -> None:
        nodes, now = self._cluster.nodes, planning.now
        empty = nodes.named(nodes.present & (nodes.reschedulable == 0))
        self._empty_since = {name: self._empty_since.get(name, now) for name in empty}
        self._resting_until = {name: until for name, until in self._resting_until.items() if until > now}
        self.closed &= {name for name in self.closed if nodes.present[nodes.row_of.get(name, 0)]}
        self._shrinking |= {pool for name, pool in self._pool_of.items() if self._cluster.lacks_node(name)}
        self._pool_of = {name: spare_nodes.pool_of(self._cluster, nodes.row_of[name]) for name in self.closed}
        for name in sorted(self.closed & empty):
            if now >= self._empty_since[name] + SURVIVES_AFTER:
                self._reopen(
                    planning, name, f"it has been empty for {SURVIVES_AFTER // 60} minutes, and was not removed"
                )

    def _reopen(self, planning: Planning, name: str, why: str) -> None:
        self.closed.remove(name)
        self._resting_until[name] = planning.now + planning.config.replacement_grace
        planning.tell(name, REOPENED, f"It takes pods again: {why}")

    @property
    def _has_autoscaler(self) -> bool:
        return any(one.asks_for_nodes() for one in self._cluster[Profile].plugins)

    def _awaits_a_removal(self, pool: Hashable) -> bool:
        """The pool may be at its minimum, so one node shows that before the pods of others are moved."""
        return self._has_autoscaler and pool not in self._shrinking and pool in self._pool_of.values()

    def _pools_that_keep_their_nodes(self, now: float) -> set[object]:
        """Such a pool is at its minimum, or in no autoscaler's care."""
        cluster = self._cluster
        if not self._has_autoscaler:
            return set()
        excused = cluster[spare_nodes.KeptByUsers].rows | spare_nodes.left_to_others(cluster)
        kept = cluster.nodes.mask_of(name for name, since in self._empty_since.items() if now >= since + SURVIVES_AFTER)
        return {spare_nodes.pool_of(cluster, row) for row in np.flatnonzero(kept & ~excused).tolist()}

    def _try_others(self, planning: Planning) -> Iterator[list[Pod]]:
        cluster, nodes, now = self._cluster, self._cluster.nodes, planning.now
        staying = spare_nodes.staying_nodes(cluster, now)
        barred = np.any([*spare_nodes.objections(cluster, now).values()], axis=0)
        barred |= nodes.mask_of([*self.closed, *self._resting_until, *planning.gate.resting_nodes])
        rows = np.flatnonzero(self._long_spare(planning, staying) & ~barred)
        fullness = (spare_nodes.use_of(planning.plan) / np.maximum(nodes.size, 1)).max(axis=1)
        in_order = rows[np.lexsort((fullness[rows], -cluster[Prices].of_nodes[rows].round(4)))].tolist()
        keeping, fetched = self._pools_that_keep_their_nodes(now), 0
        for row, name in [(row, nodes.names[row]) for row in in_order]:
            if planning.gate.is_spent or fetched == _TRIED_IN_A_ROUND:
                return
            pool = spare_nodes.pool_of(cluster, row)
            if nodes.row_of.get(name) != row or planning.plan.receives(row) or self._awaits_a_removal(pool):
                continue
            if pool in keeping:
                self._shrinking.discard(pool)
                why = "an empty node of its pool has not been removed"
                yield []
            else:
                why = yield from self._try(planning, name)
                fetched += self._node == name
            if why:
                self._resting_until[name] = now + _ROUNDS_BETWEEN_TRIES * planning.config.interval
                if fullness[row] < _LIGHT_BELOW:
                    planning.tell(name, STAYS, f"It is not emptied: {why}")

    def _long_spare(self, planning: Planning, staying: Mask) -> Mask:
        """Nodes with room to spare, which the others could absorb, and not just in the middle of a rollout."""
        nodes, now, plan = self._cluster.nodes, planning.now, planning.plan
        is_spare = (
            staying
            & (spare_nodes.room_under_target(plan) > 0).all(axis=1)
            & spare_nodes.could_be_absorbed(plan, staying)
        )
        self._spare_since = {name: self._spare_since.get(name, now) for name in nodes.named(is_spare)}
        return nodes.mask_of(
            name for name, since in self._spare_since.items() if now >= since + planning.config.sustained_for
        )

    def _try(self, planning: Planning, name: str) -> Generator[list[Pod], None, str]:
        """Returns why the node stays, if it does."""
        pods, self._node, self._has_plan = pods_to_move(self._cluster, name), "", False
        if name in self.closed and (why := spare_nodes.objection_to(self._cluster, name, planning.now)):
            self._reopen(planning, name, why)
            return why
        if pods and all(planning.may_fetch(pod, self.aim) for pod in pods):
            self._node = name
        yield pods if self._node else []
        if self._has_plan or not pods:
            return ""
        why = planning.why_they_stay(pods) or "not all of its pods have been measured"
        if name in self.closed:
            self._reopen(planning, name, why)
        return why

    def plans_for(
        self, planning: Planning, name: str, candidates: list[Candidate]
    ) -> Generator[None, None, list[Plan]]:
        """For all of the pods, or else for none. The largest are placed first."""
        nodes, plans = self._cluster.nodes, list[Plan]()
        for candidate in sorted(candidates, key=lambda one: (-one.load[0], one.pod.name)):
            load = np.maximum(candidate.load, self._cluster.estimates.of(candidate.pod, planning.now))
            room = spare_nodes.room_under_target(planning.plan.branch(*(one.placement for one in plans)))
            among = spare_nodes.staying_nodes(self._cluster, planning.now) & ~nodes.mask_of([name, *self.closed])
            # The others still count in the order of units, as they will when the replacement is placed.
            if (
                plan := planning.find(
                    candidate, self.aim, _TERMS, nodes.present, plans, ~(among & (room >= load).all(axis=1))
                )
            ) is None:
                return []
            plans.append(plan)
            yield None
        return plans

    def steps(self, planning: Planning, candidates: list[Candidate]) -> Iterator[Step]:
        name = self._node
        if {one.pod.uid for one in candidates} != {pod.uid for pod in pods_to_move(self._cluster, name)}:
            return
        if not (plans := (yield from self.plans_for(planning, name, candidates))):
            return
        self._has_plan = True
        if name not in self.closed:
            reason, verb = (WOULD_EMPTY, "would") if planning.config.dry_run else (EMPTYING, "will")
            targets = sorted({one.placement.node for one in plans})
            planning.tell(name, reason, f"Its {len(plans)} pod(s) {verb} move to {', '.join(targets[:10])}")
            if not planning.config.dry_run:
                self.closed.add(name)
                self._pool_of[name] = spare_nodes.pool_of(self._cluster, self._cluster.nodes.row_of.get(name, 0))
        for candidate, placement in plans:
            made = len(planning.plan.trials)
            yield from planning.through_gate(
                self, candidate, placement, f"{name} is being emptied, so that it can be removed"
            )
            if len(planning.plan.trials) == made:  # its turn comes in a later round, and its room must last till then
                planning.plan.make(placement)

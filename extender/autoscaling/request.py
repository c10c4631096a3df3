"""The request for nodes that we keep up for one kind of waiting pod: its stand-ins, and what has not grown."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from extender import metrics
from extender.autoscaling.answers import Answers
from extender.autoscaling.room import seeming_room
from extender.autoscaling.shape import Json, Shape, record_of
from extender.autoscaling.walk import Seated, Setback, SpecFor, Walk
from extender.cluster.pods import Pod
from extender.cluster.stand_ins import Note, StandIn, Target
from extender.cluster.state import Cluster
from extender.placement import fit
from extender.placement.evaluation import evaluate
from extender.placement.view import View

log = logging.getLogger(__name__)

START_OVER_SECONDS = 300  # about as long as autoscalers shun a pool after a stock-out
_SLOW_QUEUE_SECONDS = 360  # kube-scheduler can miss that a pod has room, until it tries them all after five minutes
_sequence = itertools.count()


class Request:
    def __init__(self, cluster: Cluster, kind: str, stand_ins: Iterable[StandIn], now: float) -> None:
        self._cluster = cluster
        self._config = cluster.config.autoscaling
        self._kind = kind
        self.stand_ins = sorted(stand_ins, key=lambda one: one.since)
        self.specs: dict[str, Json] = {}  # by name, of the stand-ins that this process has asked for
        self.counted: set[str] = set()  # the UIDs of the pods that were waiting at the last review
        self.setbacks = {target: Setback.EARLIER for one in self.stand_ins for target in one.note.passed_over}
        self.reviewed_at = self._set_back_at = now
        self._has_room_since: float | None = None
        self._fits_since: dict[Target, float] = {}

    def is_on_hold(self, now: float) -> bool:
        """Its pods are about to be placed, so it is too early to ask for more."""
        return self._has_room_since is not None and now < self._has_room_since + self._config.grace

    def rest(self) -> None:
        """While none of its pods waits."""
        self.stand_ins, self.specs, self._has_room_since, self._fits_since = [], {}, None, {}
        self.counted = set()

    def retire(self, reached: Callable[[Target], int]) -> StandIn | None:
        """Give up the stand-in whose target has been reached best, as a pod is about to take its room."""
        self._fits_since.clear()
        if one := max(self.stand_ins, key=lambda one: reached(one.note.target), default=None):
            self.stand_ins.remove(one)
        return one

    def review(self, pods: list[Pod], most: int, shape: Shape, answers: Answers, seated: Seated, now: float) -> None:
        """Give each pod a stand-in, as far as there are seats."""
        cluster, pod = self._cluster, pods[0]
        self.counted = {one.uid for one in pods}
        policy = cluster.policies.governing(pod)
        units = dict(zip(policy.stamps, policy.spec.units, strict=True)) if policy else {"": None}

        @cache
        def spec_for(target: Target) -> Json | None:
            return shape.spec_for(units[target.unit], target.domain) if target.unit in units else None

        soon = now + cluster.config.policy.rollout_stuck_after
        has_room = not evaluate(View(cluster, pod, fit.feasible_rows(cluster, pod), soon)).is_refused
        self._has_room_since = (self._has_room_since or now) if has_room else None
        hopeful, failed = self._sort_out(shape, spec_for, answers, now)
        if self.setbacks and not any(hopeful.values()) and now > self._set_back_at + START_OVER_SECONDS:
            self.setbacks, failed = {}, defaultdict(list)
        walk = Walk(View(cluster, pod, np.empty(0, np.int64), soon), shape, spec_for, self.setbacks, hopeful, seated)
        self.stand_ins = []
        for one in pods[:most]:
            if (target := walk.next(one, now)) is None:
                break
            if kept := hopeful[target] or failed[target]:
                self.stand_ins.append(kept.pop(0))
            elif not self.is_on_hold(now) and (spec := spec_for(target)):
                self.stand_ins.append(self._new(pod, target, spec, now))
        self.stand_ins.sort(key=lambda one: one.since)
        self.specs = {one.name: self.specs[one.name] for one in self.stand_ins if one.name in self.specs}

    def _new(self, pod: Pod, target: Target, spec: Json, now: float) -> StandIn:
        policy = self._cluster.policies.governing(pod)
        subject = "/".join(pod.workload) if pod.workload else pod.key
        installation, passed_over = self._cluster.config.installation, tuple(self.setbacks)
        note = Note(installation, self._kind, subject, policy.key if policy else "", target, passed_over)
        name = f"stand-in-{self._kind[:8]}-{int(now):x}-{next(_sequence)}"
        self.specs[name] = spec
        return StandIn(name, note, now)

    def _sort_out(
        self, shape: Shape, spec_for: SpecFor, answers: Answers, now: float
    ) -> tuple[dict[Target, list[StandIn]], dict[Target, list[StandIn]]]:
        """By target, the stand-ins that may yet get their node, and those that will not."""
        by_target, hopeful, failed = (defaultdict[Target, list[StandIn]](list) for _ in range(3))
        for one in self.stand_ins:
            by_target[one.note.target].append(one)
        self._fits_since = {target: since for target, since in self._fits_since.items() if target in by_target}
        for target, group in by_target.items():
            if (spec := spec_for(target)) and (group := self._still_true(group, spec, shape)):
                for one, setback in zip(group, self._setbacks_of(group, spec, shape, answers, now), strict=True):
                    (failed if setback else hopeful)[target].append(one)
                    if setback:
                        self._set_back(one.note, setback, now)
        return hopeful, failed

    def _still_true(self, group: list[StandIn], spec: Json, shape: Shape) -> list[StandIn]:
        """One made before a spread over hostnames held the pods back would fit the nodes that they cannot take."""
        if not shape.is_held_back:
            return group
        return [one for one in group if self.specs.get(one.name, spec)["affinity"] == spec["affinity"]]

    def _set_back(self, note: Note, setback: Setback, now: float) -> None:
        if (target := note.target) not in self.setbacks:
            log.info("no node for %s: %s", note.subject, setback.value)
            self._set_back_at = now
            metrics.SETBACKS.labels(setback.name.lower()).inc()
        self.setbacks[target] = setback

    def _setbacks_of(
        self, group: list[StandIn], spec: Json, shape: Shape, answers: Answers, now: float
    ) -> list[Setback | None]:
        """A pool that reaches its limit may take some of a group and not the others."""
        cluster, config, target = self._cluster, self._config, group[0].note.target
        record = record_of(group[0], config.namespace or "", spec)
        fitting = fit.feasible_rows(cluster, record)  # for these, the autoscaler sees no need of a node
        if seeming_room(cluster.nodes, record, fitting[shape.domains.open_nodes()[fitting]]) >= len(group):
            patience = _SLOW_QUEUE_SECONDS if self._has_room_since else 2 * config.grace + cluster.ips.longest_cooldown
            if now > self._fits_since.setdefault(target, now) + patience:
                return [Setback.USELESS] * len(group)
        else:
            self._fits_since.pop(target, None)
        declined = answers.declined([one.name for one in group])
        needs_a_node = seeming_room(cluster.nodes, record, fitting) < len(group)

        def setback_of(one: StandIn) -> Setback | None:
            if one.name in declined and now >= one.since + config.grace:
                return Setback.DECLINED
            return Setback.TIMEOUT if needs_a_node and now >= one.since + config.growth_timeout else None

        return list(map(setback_of, group))

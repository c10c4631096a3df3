"""The request for nodes that we keep up for one group of waiting pods: its stand-ins, and what has not grown."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np

from extender.base.jit import Ints
from extender.features.autoscaling import metrics
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_up.answers import Answers
from extender.features.autoscaling.scale_up.stand_ins import Note, StandIn, StandIns, Target
from extender.features.autoscaling.scale_up.template import StandInTemplate, record_of
from extender.features.autoscaling.scale_up.waiting import seeming_room
from extender.features.autoscaling.scale_up.walk import Assigned, ScaleUpFailure, SpecFor, Walk
from extender.features.ips.limits import IpLimits
from extender.kube.objects import Affinity, Json
from extender.scheduling import SchedulingContext, evaluate, fit
from extender.scheduling.units import Outcome
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

START_OVER_SECONDS = 300  # about as long as autoscalers shun a pool after a stock-out
_SLOW_QUEUE_SECONDS = 360  # kube-scheduler can miss that a pod has room, until it tries them all after five minutes
_sequence = itertools.count()


class Request:
    def __init__(self, cluster: Cluster, group: str, stand_ins: Iterable[StandIn], now: float) -> None:
        self._cluster = cluster
        self._config = cluster.config[AutoscalingConfig]
        self._group = group
        self.stand_ins = sorted(stand_ins, key=lambda one: one.since)
        self.specs: dict[str, Json] = {}  # by name, of the stand-ins that this process has asked for
        self.counted: set[str] = set()  # the UIDs of the pods that were waiting at the last review
        self.failures = {target: ScaleUpFailure.EARLIER for one in self.stand_ins for target in one.note.passed_over}
        self.reviewed_at = self._failed_at = now
        self._has_room_since: float | None = None
        self._fits_since: dict[Target, float] = {}
        self._unreached: Collection[str] = ()  # the units after one that the pods wait for
        self._misled_since: dict[Target, float] = {}
        self.will_not_grow: dict[str, frozenset[str]] = {}  # by UID, the IDs of such units
        self.unheard: set[str] = set()  # the names of those that have timed out with no word from any autoscaler
        self.is_short_of_room = False  # so a larger share of the limit would be of no use to it

    def is_on_hold(self, now: float) -> bool:
        """Its pods are about to be placed, so it is too early to ask for more."""
        return self._has_room_since is not None and now < self._has_room_since + self._config.grace

    def rest(self) -> None:
        """While none of its pods waits."""
        self.stand_ins, self.specs, self._has_room_since, self._fits_since = [], {}, None, {}
        self.counted, self.will_not_grow, self._misled_since = set(), {}, {}

    @property
    def is_misled(self) -> bool:
        return bool(self._misled_since)

    def retire(self, reached: Callable[[Target], int]) -> StandIn | None:
        """Give up the stand-in whose target has been reached best, as a pod is about to take its room."""
        self._fits_since.clear()
        if one := max(self.stand_ins, key=lambda one: reached(one.note.target), default=None):
            self.stand_ins.remove(one)
        return one

    def review(
        self, pods: list[Pod], most: int, template: StandInTemplate, answers: Answers, assigned: Assigned, now: float
    ) -> dict[str, str]:
        """Give each pod a stand-in, as far as there are places. Returns their names, by the pod's UID."""
        cluster, pod = self._cluster, pods[0]
        self.counted = {one.uid for one in pods}
        policy = cluster.policies.governing(pod)
        units = dict(zip(policy.unit_ids, policy.spec.units, strict=True)) if policy else {"": None}

        @cache
        def spec_for(target: Target) -> Json | None:
            return template.spec_for(units[target.unit], target.domain) if target.unit in units else None

        @cache
        def misleads(target: Target) -> bool:
            """Whether a stand-in would fit a node that the pod may be refused, and so hide the pod for nothing."""
            spec = spec_for(target) if template.not_carried and not self.is_on_hold(now) else None
            return spec is not None and len(self._fitting(self._new(pod, target, now), spec)) > 0

        soon, offer = now + cluster.config.policy.rollout_stuck_after, fit.feasible_rows(cluster, pod)
        context = SchedulingContext(cluster, pod, offer[template.disks.usable()[offer]], soon)
        evaluation = evaluate(context)
        has_room, outcomes = not evaluation.is_rejected, evaluation.choice.outcomes
        self._unreached = policy.unit_ids[len(outcomes) :] if policy and Outcome.WAITING in outcomes else ()
        self._has_room_since = (self._has_room_since or now) if has_room else None
        hopeful, failed = self._sort_out(template, spec_for, answers, now)
        if self.failures and not any(hopeful.values()) and now > self._failed_at + START_OVER_SECONDS:
            self.failures, failed = {}, defaultdict(list)
        context = SchedulingContext(cluster, pod, np.empty(0, np.int64), soon)
        walk = Walk(context, template.domains, spec_for, self.failures, hopeful, assigned)
        given: dict[str, StandIn] = {}
        misled, self._misled_since, self.will_not_grow, self.is_short_of_room = self._misled_since, {}, {}, False
        hopeless = frozenset[str]()
        for index, one in enumerate(pods):
            if index <= most and not self.is_short_of_room:  # the pods after that are all alike
                hopeless = walk.will_not_grow()
            self.will_not_grow[one.uid] = hopeless
            if index >= most or self.is_short_of_room:
                continue
            if (target := walk.next(one, hopeless, now)) is None:
                self.is_short_of_room = True
                continue
            kept = existing.pop(0) if (existing := hopeful[target] or failed[target]) else None
            if misleads(target):
                self._misled_since[target] = misled.get(target, now)
            elif kept:
                given[one.uid] = kept
            elif not self.is_on_hold(now) and (spec := spec_for(target)):
                given[one.uid] = self._new(pod, target, now)
                self.specs[given[one.uid].name] = spec
        for target, since in self._misled_since.items():
            if now > since + _SLOW_QUEUE_SECONDS:  # time enough for a new node's drivers to start, too
                self._note_failure(self._new(pod, target, now).note, ScaleUpFailure.USELESS, now)
        self.stand_ins = sorted(given.values(), key=lambda one: one.since)
        self.specs = {one.name: self.specs[one.name] for one in self.stand_ins if one.name in self.specs}
        return {uid: one.name for uid, one in given.items()}

    def _fitting(self, stand_in: StandIn, spec: Json) -> Ints:
        return fit.feasible_rows(self._cluster, record_of(stand_in, self._config.namespace or "", spec))

    def _new(self, pod: Pod, target: Target, now: float) -> StandIn:
        policy = self._cluster.policies.governing(pod)
        subject = "/".join(pod.workload) if pod.workload else pod.key
        installation, passed_over = self._cluster.config.installation, tuple(self.failures)
        note = Note(installation, self._group, subject, policy.key if policy else "", target, passed_over)
        return StandIn(f"stand-in-{self._group[:8]}-{int(now):x}-{next(_sequence)}", note, now)

    def _sort_out(
        self, template: StandInTemplate, spec_for: SpecFor, answers: Answers, now: float
    ) -> tuple[dict[Target, list[StandIn]], dict[Target, list[StandIn]]]:
        """By target, the stand-ins that may yet get their node, and those that will not."""
        by_target, hopeful, failed = (defaultdict[Target, list[StandIn]](list) for _ in range(3))
        for one in self.stand_ins:
            by_target[one.note.target].append(one)
        self._fits_since = {target: since for target, since in self._fits_since.items() if target in by_target}
        self.unheard = set()
        for target, group in by_target.items():
            if (spec := spec_for(target)) and (group := self._still_true(group, spec, answers)):
                for one, failure in zip(group, self._failures_of(group, spec, template, answers, now), strict=True):
                    (failed if failure else hopeful)[target].append(one)
                    if failure:
                        self._note_failure(one.note, failure, now)
                has_timed_out = self.failures.get(target) is ScaleUpFailure.TIMEOUT
                if has_timed_out and not answers.has_any([one.name for one in group]):
                    self.unheard |= {one.name for one in failed[target]}
        return hopeful, failed

    def _still_true(self, group: list[StandIn], spec: Json, answers: Answers) -> list[StandIn]:
        """One that was made before a node became barred to the pods would fit that node, and ask for nothing."""
        cluster, outdated = self._cluster, answers.outdated([one.name for one in group])
        stored = {one.name: pod for pod, one in cluster[StandIns].by_group.get(self._group, {}).items()}
        wanted = record_of(group[0], self._config.namespace or "", spec)
        checked: list[tuple[Affinity, bool]] = [(wanted.spec.affinity, True)]

        def holds(made: Pod) -> bool:
            if (is_within := next((one for seen, one in checked if seen == made.spec.affinity), None)) is None:
                is_within = bool(np.isin(fit.feasible_rows(cluster, made), fit.feasible_rows(cluster, wanted)).all())
                checked.append((made.spec.affinity, is_within))
            return is_within

        def is_true(one: StandIn) -> bool:
            if (asked := self.specs.get(one.name)) and asked["affinity"] == spec["affinity"]:
                return True
            return holds(stored.get(one.name) or record_of(one, wanted.namespace, asked or spec))

        return [one for one in group if one.name not in outdated and is_true(one)]

    def _note_failure(self, note: Note, failure: ScaleUpFailure, now: float) -> None:
        if (target := note.target) not in self.failures:
            log.info("no node for %s: %s", note.subject, failure.value)
            self._failed_at = now
            metrics.SCALE_UP_FAILURES.labels(failure.name.lower()).inc()
        self.failures[target] = failure

    def _failures_of(
        self, group: list[StandIn], spec: Json, template: StandInTemplate, answers: Answers, now: float
    ) -> list[ScaleUpFailure | None]:
        """A pool that reaches its limit may take some of a group and not the others."""
        cluster, config, target = self._cluster, self._config, group[0].note.target
        record = record_of(group[0], config.namespace or "", spec)
        fitting = fit.feasible_rows(cluster, record)  # for these, the autoscaler sees no need of a node
        seems_to_fit = seeming_room(cluster.nodes, record, fitting[template.domains.open_nodes()[fitting]]) >= len(
            group
        )
        if seems_to_fit and target.unit not in self._unreached:
            settling = 2 * config.grace + config.ip_taint_after + cluster[IpLimits].longest_cooldown
            patience = _SLOW_QUEUE_SECONDS if self._has_room_since else settling
            if now > self._fits_since.setdefault(target, now) + patience:
                return [ScaleUpFailure.USELESS] * len(group)
        else:
            self._fits_since.pop(target, None)
        declined = answers.declined([one.name for one in group], now)
        needs_a_node = seeming_room(cluster.nodes, record, fitting) < len(group)

        def failure_of(one: StandIn) -> ScaleUpFailure | None:
            if one.name in declined and now >= one.since + config.grace:
                return ScaleUpFailure.DECLINED
            return ScaleUpFailure.TIMEOUT if needs_a_node and now >= one.since + config.growth_timeout else None

        return list(map(failure_of, group))

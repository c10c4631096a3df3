"""One run: a queue of timed events, the workloads' controllers, and a scheduler between them and the site."""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import msgspec
import numpy as np

from extender.cluster.pods import Marks, Pod
from extender.cluster.policy import as_bound
from extender.jit import Floats, Ints
from extender.rebalance.candidate import Candidate, importance
from extender.rebalance.rebalancer import HOT_NODE, Rebalancer
from extender.sim.measures import Result
from extender.sim.scenario import Event
from extender.sim.schedulers import Stock
from extender.sim.setting import Blueprint, Group, Setting
from extender.sim.site import Replica, Site
from extender.sim.usage import Profile

_RETRY_SECONDS = 10  # kube-scheduler's longest back-off
_REPLACEMENT_SECONDS = 1
_MOST_REASONS = 3


class Run:
    def __init__(self, setting: Setting, scheduler: type[Stock], seed: int, *, rebalances: bool) -> None:
        self._setting, self._scenario = setting, setting.scenario
        self._site = Site(setting)
        self._cluster, self._counts = self._site.cluster, self._site.measures.counts
        self._scheduler = scheduler(self._cluster, Random(seed))
        self._rebalancer = Rebalancer(self._cluster) if rebalances else None
        self._scheduler_names = {group.blueprint.pod.spec.scheduler_name for group in setting.groups}  # all are ours
        self._now = setting.start
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._sequence = itertools.count()
        self._members: dict[Group, dict[str, Replica]] = {group: {} for group in setting.groups}
        self._waiting: dict[int, deque[Replica]] = {}  # by blueprint: pods alike get the same answer
        # A stream for each workload, so that every way of scheduling meets the same pods.
        self._randoms = {group: Random(f"{seed} {index}") for index, group in enumerate(setting.groups)}

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (self._now + seconds, next(self._sequence), action))

    def _every(self, seconds: float, action: Callable[[], None]) -> None:
        action()
        self._after(seconds, partial(self._every, seconds, action))

    def finish(self, on_progress: Callable[[float], None]) -> Result:
        setting, scenario = self._setting, self._scenario
        self._open()
        self._after(0, partial(self._every, scenario.readings.interval, partial(self._sample, on_progress)))
        self._every(_RETRY_SECONDS, self._retry)
        if self._rebalancer:
            self._every(max(setting.config.rebalance.interval, scenario.readings.interval), self._rebalance)
        end = setting.start + scenario.duration
        while self._agenda[0][0] < end:
            self._now, _, action = heapq.heappop(self._agenda)
            action()
        for members in self._members.values():
            for replica in members.values():
                if replica.slot is None:
                    self._counts["pending"] += 1
                    self._site.measures.count_wait(end - replica.pod.created)
        on_progress(1)
        result = self._site.measures.result()
        result.figures["pendingBecause"] = dict(self._reasons_for_waiting())
        return result

    def _reasons_for_waiting(self) -> Iterator[tuple[str, str]]:
        for first, *_ in itertools.islice(self._waiting.values(), _MOST_REASONS):
            counts = self._scheduler.refusals(first.pod, self._now)
            yield first.group.name, ", ".join(f"{count} {reason}" for reason, count in counts.items()) or "no node fits"

    def _open(self) -> None:
        for event in self._scenario.events:
            if not (event.scale or event.burst):  # of things at one moment, those that befall nodes come first
                self._after(event.at, partial(self._happen, event))
        arrivals = []
        for group in self._setting.groups:
            for blueprint, bound, profile in group.existing:
                if bound:
                    replica = self._enrol(group, blueprint, profile)
                    pod = msgspec.structs.replace(bound, uid=replica.pod.uid, created=self._now)
                    self._site.admit(replica, pod, self._now, runs_already=True)
                else:
                    arrivals.append((blueprint.pod.created, partial(self._create, group, blueprint, profile)))
        self._deliver(self._now, self._site.rows, self._site.loads(0))
        for _, arrival in sorted(arrivals, key=lambda one: one[0]):
            self._after(0, arrival)
        for group in self._setting.groups:
            for _ in range(group.replicas - len(group.existing)):
                delay = group.behaviour.start + group.behaviour.ramp_up * self._randoms[group].random()
                self._after(delay, partial(self._create, group))
        for event in self._scenario.events:
            if event.scale or event.burst:
                self._after(event.at, partial(self._happen, event))

    # The workloads' controllers

    def _enrol(
        self, group: Group, blueprint: Blueprint, profile: Profile | None, ends_at: float | None = None
    ) -> Replica:
        self._counts["created"] += 1
        name, random, lifetime = (
            f"{group.name}-{self._counts['created']}",
            self._randoms[group],
            group.behaviour.lifetime,
        )
        pod = msgspec.structs.replace(blueprint.pod, uid=name, name=name, created=self._now, marks=_own(blueprint.pod))
        if ends_at is None:
            ends_at = self._now + random.expovariate(1 / lifetime) if lifetime else math.inf
        replica = Replica(group, blueprint, pod, profile or group.profiler(pod.demand, random), ends_at)
        self._members[group][name] = replica
        if ends_at < self._setting.start + self._scenario.duration:
            self._after(max(ends_at - self._now, 0), partial(self._expire, replica))
        return replica

    def _create(self, group: Group, blueprint: Blueprint | None = None, profile: Profile | None = None) -> None:
        self._submit(self._enrol(group, blueprint or group.blueprint, profile))

    def _delete(self, replica: Replica) -> bool:
        if is_alive := replica.pod.uid in self._members[replica.group]:
            del self._members[replica.group][replica.pod.uid]
            self._site.remove(replica, self._now)
        return is_alive

    def _expire(self, replica: Replica) -> None:
        if self._delete(replica) and replica.group.replaces_finished_pods and not replica.is_extra:
            self._create(replica.group)

    def _replace(self, old: Replica, *, evicted: bool) -> None:
        """The new pod carries on the old one's work: the same usage, and the same end."""

        def create() -> None:
            new = self._enrol(old.group, old.blueprint, old.profile, old.ends_at)
            new.is_extra, new.replaces_evicted = old.is_extra, evicted
            self._submit(new)

        self._delete(old)
        if old.pod.workload and old.pod.workload.kind not in ("DaemonSet", "Node"):
            self._after(_REPLACEMENT_SECONDS, create)

    def _scale(self, group: Group, wanted: int) -> None:
        members = [replica for replica in self._members[group].values() if not replica.is_extra]
        for _ in range(wanted - len(members)):
            self._create(group)
        crowding = Counter(replica.pod.node for replica in members)

        def order_of_deletion(replica: Replica) -> tuple[float, ...]:
            pod = replica.pod
            cost = int(pod.marks.cost or 0) if pod.marks.stamp else importance(pod)[-1]
            return bool(pod.node), pod.ready, cost, -crowding[pod.node], -pod.created

        for replica in sorted(members, key=order_of_deletion)[: max(len(members) - wanted, 0)]:
            self._delete(replica)

    # The scheduler

    def _try(self, replica: Replica) -> bool:
        if placement := self._scheduler.place(replica.pod, self._now):
            bound = as_bound(replica.pod, self._cluster.nodes.names[placement.row], placement.seat, self._now)
            self._site.admit(replica, bound, self._now)
        return placement is not None

    def _submit(self, replica: Replica) -> None:
        self._cluster.advance(self._now)
        if id(replica.blueprint) in self._waiting or not self._try(replica):
            self._cluster.set_pod(replica.pod, self._now)
            self._waiting.setdefault(id(replica.blueprint), deque()).append(replica)

    def _retry(self) -> None:
        self._cluster.advance(self._now)
        for key, queue in list(self._waiting.items()):
            while queue and (queue[0].pod.uid not in self._members[queue[0].group] or self._try(queue[0])):
                queue.popleft()
            if not queue:
                del self._waiting[key]

    # Readings and rebalancing

    def _sample(self, on_progress: Callable[[float], None]) -> None:
        elapsed, rows = self._now - self._setting.start, self._site.rows
        loads = self._site.loads(elapsed)
        self._site.measures.sample(elapsed, rows, loads)
        self._after(self._scenario.readings.delay, partial(self._deliver, self._now, rows, loads))
        on_progress(elapsed / self._scenario.duration)

    def _deliver(self, taken_at: float, rows: Ints, loads: Floats) -> None:
        nodes, usage = self._cluster.nodes, self._cluster.usage
        if self._cluster.config.load.source != "none":
            reports = (rows == self._site.rows) & nodes.present[rows] & ~nodes.virtual[rows]
            moments = np.full(np.count_nonzero(reports), taken_at)
            usage.record(rows[reports], moments, moments, loads[reports])
            usage.fade()
        self._scheduler.on_readings(taken_at, self._site.usage_of)
        if self._rebalancer:
            self._rebalancer.heat.observe(self._now)

    def _rebalance(self) -> None:
        assert self._rebalancer
        site = self._site
        current = self._rebalancer.start_round(self._scheduler_names, self._now)
        for errand in current.errands():
            candidates = []
            for pod in errand.pods:
                cpu, memory = site.usage_of(pod) if errand.strategy == HOT_NODE else pod.demand.estimate
                if not math.isnan(cpu):
                    candidates.append(Candidate(pod, site.on_node[pod.node][pod.uid].blueprint.source, (cpu, memory)))
            for eviction in filter(None, current.evictions(errand, candidates, self._now)):
                pod = eviction.plan.candidate.pod
                replica = site.on_node[pod.node][pod.uid]
                self._counts["evicted"] += 1
                self._counts["bounced"] += replica.replaces_evicted and self._now < pod.created + 3600
                self._replace(replica, evicted=True)

    # The scenario's events

    def _happen(self, event: Event) -> None:
        if event.scale:
            for group in self._setting.named[event.scale.workload]:
                self._scale(group, event.scale.replicas)
        elif event.burst:
            for group in self._setting.named[event.burst.workload] * event.burst.pods:
                replica = self._enrol(group, group.blueprint, None, self._now + event.lasts if event.lasts else None)
                replica.is_extra = True
                self._submit(replica)
        else:
            self._afflict(event, 1)
            if event.lasts:
                self._after(event.lasts, partial(self._afflict, event, -1))

    def _afflict(self, event: Event, sign: int) -> None:
        """Start what the event does to nodes, or with a `sign` of -1 end it."""
        site, some = self._site, event.lose_nodes or event.exhaust_ips or event.out_of_stock
        names = self._setting.nodes_of(some) if some else []
        for name in names:
            if event.out_of_stock:
                (site.sold_out[name].append if sign > 0 else site.sold_out[name].remove)(event.out_of_stock)
            else:
                (site.lost if event.lose_nodes else site.without_ips)[name] += sign
            for replica in list(site.on_node[name].values()) if site.lost[name] else ():
                self._replace(replica, evicted=False)
        site.refresh(names, self._now)


def _own(pod: Pod) -> Marks:
    """A pod from a snapshot may carry our marks, which a new one would not."""
    return Marks(None, pod.marks.previous_cost, None) if pod.marks.stamp else pod.marks

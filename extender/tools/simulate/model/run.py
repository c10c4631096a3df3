"""One run: the workloads' controllers, and a scheduler between them and the site."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import numpy as np

from extender.base.jit import Floats, Ints
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.ips.limits import IpLimits
from extender.features.load.config import LoadConfig
from extender.state import as_bound
from extender.tools.simulate.model.agenda import Agenda
from extender.tools.simulate.model.controller import Controller
from extender.tools.simulate.model.measures import Result
from extender.tools.simulate.model.moving import Moving
from extender.tools.simulate.model.scaling import Scaling, as_refused
from extender.tools.simulate.model.schedulers import Extended, Stock
from extender.tools.simulate.model.site import Replica, Site
from extender.tools.simulate.scenario.scenario import Event
from extender.tools.simulate.scenario.setting import Setting

_RETRY_SECONDS = 10  # kube-scheduler's longest back-off
_SCAN_SECONDS = 10  # Cluster Autoscaler's
_MOST_REASONS = 3


class Run:
    def __init__(self, setting: Setting, scheduler: type[Stock], seed: int, *, rebalances: bool) -> None:
        self._setting, self._scenario = setting, setting.scenario
        self._agenda = Agenda(setting.opening, setting.history.length + setting.scenario.duration)
        self._site = Site(setting, self._agenda)
        self._cluster, self._counts = self._site.cluster, self._site.measures.counts
        self._scheduler = scheduler(self._cluster, Random(seed), self._site.host_ports)
        self._beside_a_pilot = Stock(self._cluster, Random(seed), self._site.host_ports)
        self._rebalances = rebalances
        self._scheduler_names = {group.blueprint.pod.spec.scheduler_name for group in setting.groups}  # all are ours
        self._controllers = {
            group: Controller(group, f"{seed} {index}", self._agenda, self._site, self._submit)
            for index, group in enumerate(setting.groups)
        }
        self._moving = Moving(setting, self._site, self._agenda, self._controllers, self._scheduler_names)
        is_steered = scheduler is Extended and self._cluster[Autoscalers].are_steered
        self._rescues = scheduler is Extended and setting.config.ip.evicts_stuck_pods
        self._overcommits = scheduler is Extended and setting.config.overcommit.enabled
        self._scaling = Scaling(setting, self._site, self._agenda, self._drain, is_steered=is_steered)
        for name in self._scheduler_names:
            self._cluster.schedulers.note(name)
        self._waiting: dict[int, deque[Replica]] = {}  # by blueprint: pods alike get the same answer

    @property
    def _now(self) -> float:
        return self._agenda.now

    def finish(self, on_progress: Callable[[float], None]) -> Result:
        agenda, interval = self._agenda, self._scenario.readings.interval
        self._open()
        agenda.after(0, partial(agenda.every, interval, partial(self._sample, on_progress)))
        agenda.every(_RETRY_SECONDS, self._retry)
        if self._setting.autoscalers:
            agenda.every(_SCAN_SECONDS, self._scaling.scan)
        if self._rebalances:
            agenda.every(max(self._setting.config.rebalance.interval, interval), self._moving.rebalance)
        if self._overcommits:
            agenda.every(max(self._setting.config.overcommit.interval, interval), self._site.make_offers)
            agenda.every(interval / 2, self._moving.reclaim)
        agenda.run(agenda.end)
        for controller in self._controllers.values():
            for replica in controller.members.values():
                if replica.slot is None:
                    self._counts["pending"] += 1
                    self._site.measures.count_wait(replica.pod.created, agenda.end)
        on_progress(1)
        result = self._site.measures.result()
        result.figures["pendingBecause"] = dict(self._reasons_for_waiting())
        return result

    def _reasons_for_waiting(self) -> Iterator[tuple[str, str]]:
        for first, *_ in itertools.islice(self._waiting.values(), _MOST_REASONS):
            counts = self._scheduler_of(first).rejections(first.pod, self._now)
            yield first.group.name, ", ".join(f"{count} {reason}" for reason, count in counts.items()) or "no node fits"

    def _open(self) -> None:
        history, agenda = self._setting.history, self._agenda
        for event in self._scenario.events:
            if event.befalls_nodes:  # of things at one moment, these come first
                agenda.after(history.length + event.at, partial(self._happen, event))
        for moment, names in history.joins.items():
            agenda.after(moment, partial(self._join, names))
        arrivals = {}
        for group, controller in self._controllers.items():
            for blueprint, bound, profile, original in group.existing:
                if bound:
                    controller.adopt(blueprint, bound, profile, lacks_ip=bound in self._setting.snapshot.without_ip)
                elif original in self._setting.held:
                    controller.hold(blueprint)
                else:
                    arrivals[original] = partial(controller.add, blueprint, profile)
        self._deliver(self._now, self._site.rows, self._site.loads(-history.length))
        for pod, moment in history.arrivals.items():
            agenda.after(moment, arrivals[pod])
        for moment in np.arange(0, history.length, self._scenario.readings.interval)[1:].tolist():
            agenda.after(moment, self._between_arrivals)
        agenda.run(self._setting.start)
        for controller in self._controllers.values():
            controller.start()
        for event in self._scenario.events:
            if not event.befalls_nodes:
                agenda.after(event.at, partial(self._happen, event))

    def _join(self, names: list[str]) -> None:
        self._site.yet_to_join.difference_update(names)
        self._site.refresh(names, self._now)

    def _between_arrivals(self) -> None:
        """Schedulers learn of a replayed pod's usage as they would have: from readings, once it has run."""
        self._read()
        self._retry()

    # The scheduler

    def _scheduler_of(self, replica: Replica) -> Stock:
        is_left_out = isinstance(self._scheduler, Extended) and not self._setting.comes_through_us(replica.pod)
        return self._beside_a_pilot if is_left_out else self._scheduler

    def _try(self, replica: Replica) -> bool:
        if placement := self._scheduler_of(replica).place(replica.pod, self._now):
            bound = as_bound(replica.pod, self._cluster.nodes.names[placement.row], placement.unit, self._now)
            self._site.admit(replica, bound, self._now)
        return placement is not None

    def _submit(self, replica: Replica) -> None:
        self._cluster.advance(self._now)
        replica.pod = self._scheduler_of(replica).admitted(replica.pod)
        if id(replica.blueprint) in self._waiting or not self._try(replica):
            self._cluster.set_pod(as_refused(replica.pod), self._now)
            self._waiting.setdefault(id(replica.blueprint), deque()).append(replica)

    def _retry(self) -> None:
        if self._setting.config.ip.reads("events"):
            self._site.report_failures(self._now)
        self._cluster.advance(self._now)
        if self._rescues and self._cluster[IpLimits].events.stuck():
            self._moving.rescue()
        for key, queue in list(self._waiting.items()):
            while queue and (queue[0].pod.uid not in self._controllers[queue[0].group].members or self._try(queue[0])):
                queue.popleft()
            if not queue:
                del self._waiting[key]

    # Readings

    def _read(self) -> Floats:
        loads = self._site.loads(self._now - self._setting.start)
        self._agenda.after(self._scenario.readings.delay, partial(self._deliver, self._now, self._site.rows, loads))
        return loads

    def _sample(self, on_progress: Callable[[float], None]) -> None:
        elapsed = self._now - self._setting.start
        self._site.measures.sample(elapsed, self._scenario.readings.interval, self._site.rows, self._read())
        on_progress(elapsed / self._scenario.duration)

    def _deliver(self, taken_at: float, rows: Ints, loads: Floats) -> None:
        nodes, usage = self._cluster.nodes, self._cluster.usage
        if self._cluster.config[LoadConfig].source != "none":
            reports = (rows == self._site.rows) & nodes.present[rows] & ~nodes.virtual[rows]
            moments = np.full(np.count_nonzero(reports), taken_at)
            usage.record(rows[reports], moments, moments, loads[reports])
            usage.fade(self._now)
        self._scheduler.on_readings(taken_at, self._site)
        if self._rebalances:
            self._moving.rebalancer.heat.observe(self._now)

    def _drain(self, replica: Replica) -> None:
        self._counts["drained"] += 1
        self._controllers[replica.group].replace(replica, evicted=False)

    # The scenario's events

    def _happen(self, event: Event) -> None:
        named, controllers = self._setting.named, self._controllers
        if event.scale:
            for group in named[event.scale.workload]:
                controllers[group].scale(event.scale.replicas)
        elif event.burst:
            for group in named[event.burst.workload] * event.burst.pods:
                controllers[group].add_extra(event.lasts)
        elif event.rollout:
            for group in named[event.rollout.workload]:
                controllers[group].roll()
        else:
            self._afflict(event, 1)
            if event.lasts:
                self._agenda.after(event.lasts, partial(self._afflict, event, -1))

    def _afflict(self, event: Event, sign: int) -> None:
        """Start what the event does to nodes, or with a `sign` of -1 end it."""
        site, some = self._site, event.lose_nodes or event.exhaust_ips or event.out_of_stock
        names = self._setting.nodes_of(some) if some else []
        for name in names:
            if event.out_of_stock and name in self._setting.autoscaled:
                self._scaling.sold_out[name] += sign
            elif event.out_of_stock:
                (site.sold_out[name].append if sign > 0 else site.sold_out[name].remove)(event.out_of_stock)
            elif event.exhaust_ips and not event.exhaust_ips.announced:
                site.freeze_ips(name, sign)
            else:
                (site.lost if event.lose_nodes else site.without_ips)[name] += sign
            for replica in list(site.on_node[name].values()) if site.lost[name] else ():
                self._controllers[replica.group].replace(replica, evicted=False)
        site.refresh(names, self._now)

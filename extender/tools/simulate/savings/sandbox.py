"""A snapshot's cluster in which pods are moved and nodes come and go at once. Time stands still."""

import itertools

import msgspec
import numpy as np
from msgspec.structs import replace

from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.prices.prices import Prices, Quote
from extender.features.registry import Config
from extender.kube import objects
from extender.kube.resources import BUDGETS
from extender.moves.candidate import Candidate
from extender.moves.opt_outs import KEEPING
from extender.scheduling import Placement, Terms, WhatIf, fit
from extender.state import CHARTS_SCHEDULER, DEFAULT_SCHEDULER, HOSTNAME_LABEL, Load, Pod, as_bound, profiles_of
from extender.state.budgets import Budget
from extender.tools.manifests import Found, Volumes, read_each
from extender.tools.origin import deployment_like
from extender.tools.simulate.scenario.setting import Setting

_GKES_SCHEDULER = "gke.io/optimize-utilization-scheduler"
_SETTLED_AFTER = 86400  # seconds: no node is new any more, no IP still cools, and readings cover every pod


class Sandbox:
    def __init__(self, setting: Setting, config: Config) -> None:
        self.setting, self.cluster, snapshot = setting, setting.new_cluster(config), setting.snapshot
        self._then, self.now = setting.opening, setting.opening + _SETTLED_AFTER
        self.nodes = dict(setting.nodes)
        self.moves, self.rolled = 0, set[str]()  # the latter by the pods' keys
        self._sources: dict[str, objects.Pod] = {}  # by UID, as is the next
        self._loads: dict[str, Load] = {}
        self._own_loads = dict(snapshot.own_loads)  # of the nodes that have a reading
        self._quotes: dict[str, Quote] = {}  # of the nodes that were added
        self._volumes = Volumes(self.cluster, setting.manifests)
        self._numbers = itertools.count()
        self._schedulers = profiles_of(
            DEFAULT_SCHEDULER, _GKES_SCHEDULER, CHARTS_SCHEDULER, self.cluster.config.installation
        )
        self._waiting = [found for found in snapshot.pods if not found.pod.node and found.pod not in setting.held]
        cluster = self.cluster
        cluster[Autoscalers].assume([])  # a node comes at once, so no pod waits for one
        for budget in read_each(setting.manifests, BUDGETS, Budget):
            cluster.budgets.put(budget, self.now)
        cluster.estimates.learn({key: mean for key, mean in snapshot.means.items() if key}, self.now)
        for source, pod in (found for on_node in snapshot.on_node.values() for found in on_node):
            cluster.schedulers.note(pod.scheduler)
            self._add(replace(pod), source, snapshot.loads.get(pod, pod.resources.assumed))
        self._measure(*self.nodes)
        cluster.usage.fade(self.now)

    def _add(self, bound: Pod, source: objects.Pod, load: Load) -> None:
        self._sources[bound.uid], self._loads[bound.uid] = source, load
        self.cluster.set_pod(bound, self._then)

    def _measure(self, *names: str) -> None:
        usage = self.cluster.usage
        for name in self._own_loads.keys() & names:
            row, now = self.cluster.nodes.row_of[name], np.array([self.now])
            used = np.sum([self._own_loads[name], *(self._loads[pod.uid] for pod in self.pods_on(name))], axis=0)
            usage.forget(row)
            usage.record(np.array([row]), now, now, used[None])

    def pods_on(self, name: str) -> list[Pod]:
        return sorted(self.cluster.nodes.details[self.cluster.nodes.row_of[name]].pods, key=lambda pod: pod.key)

    def pods(self) -> list[Pod]:
        return sorted(self.cluster.pods.values(), key=lambda pod: pod.key)

    def candidate(self, pod: Pod) -> Candidate:
        source = self._sources[pod.uid]
        return Candidate(pod, source, self._loads[pod.uid], self._volumes.behind(source), deployment_like(pod, source))

    def could_go_elsewhere(self, pod: Pod) -> bool:
        """Unless it is another scheduler's, or has a constraint that we cannot evaluate, such as an unknown volume."""
        source = self._sources[pod.uid]
        unknown = set(fit.not_evaluated(self.cluster, pod.namespace, source.spec))
        if self._volumes.behind(source).keys() >= set(source.spec.pvc_names):
            unknown.discard(fit.VOLUME_TOPOLOGY)
        return pod.is_reschedulable and pod.scheduler in self._schedulers and not unknown

    def plan(self) -> WhatIf:
        return WhatIf(self.cluster, self.now)

    def move(self, candidate: Candidate, placement: Placement) -> None:
        new = as_bound(placement.trial.pod, placement.node, placement.trial.unit, self._then)
        self.swap(candidate, replace(new, uid=f"new {next(self._numbers)}", ready=True, has_ip=True))

    def swap(self, candidate: Candidate, bound: Pod) -> None:
        self.cluster.remove_pod(candidate.pod.uid, self._then)
        self._add(bound, candidate.source, candidate.load)
        self._measure(candidate.pod.node, bound.node)
        self.cluster.advance(self.now)

    def place_waiting_pods(self) -> None:
        """They would take any room that comes free."""
        hopeless = set[object]()
        for source, pod in list(self._waiting):
            kind = pod.workload or pod.uid
            if kind not in hopeless and isinstance(placement := self.plan().place(pod, Terms()), Placement):
                self._waiting.remove(Found(source, pod))
                self.move(
                    Candidate(pod, source, self.setting.snapshot.loads.get(pod, pod.resources.assumed)), placement
                )
            else:
                hopeless.add(kind)

    def remove_node(self, name: str) -> None:
        for pod in self.pods_on(name):
            self.cluster.remove_pod(pod.uid, self._then)
        self.cluster.remove_node(name, self.now)
        del self.nodes[name]

    def add_node_like(self, name: str, spot_labels: dict[str, str] | None = None) -> str:
        """With its DaemonSets' pods."""
        twin, quote = msgspec.convert(msgspec.to_builtins(self.nodes[name]), objects.Node), self.quote(name)
        new = twin.metadata.name = f"new-{next(self._numbers)}"
        twin.metadata.labels |= {HOSTNAME_LABEL: new} | (spot_labels or {})
        twin.spec.unschedulable, self.nodes[new] = False, twin
        for key in KEEPING:
            twin.metadata.annotations.pop(key, None)
        self.cluster.set_node(twin, self.now)
        self._quotes[new] = (
            self.cluster[Prices].on_spot(self.cluster.nodes.row_of[new], quote) if spot_labels else quote
        )
        if name in self._own_loads:
            self._own_loads[new] = self._own_loads[name]
            self._measure(new)
        for pod in (one for one in self.pods_on(name) if one.is_tied_to_its_node):
            self._add(replace(pod, uid=f"{pod.uid} on {new}", node=new), self._sources[pod.uid], self._loads[pod.uid])
        self._measure(new)
        return new

    def quote(self, name: str) -> Quote:
        prices, row = self.cluster[Prices], self.cluster.nodes.row_of[name]
        own = prices.hourly()[row] if self.cluster.nodes.virtual[row] else prices.of_nodes[row]
        return self._quotes.get(name) or Quote(float(own), bool(prices.is_estimate[row]))

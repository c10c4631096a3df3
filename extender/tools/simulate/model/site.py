"""What is really so on the nodes, whatever the scheduler believes: which pods run, and which cannot start."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from extender.base.jit import Floats
from extender.features.autoscaling.marks import NodeMarks
from extender.features.ips.columns import NodeIps
from extender.features.ips.config import IpConfig
from extender.features.ips.limits import IpLimits
from extender.features.overcommit.offers import MARK, Offers
from extender.kube import objects
from extender.state import Pod, compute_class
from extender.state.nodes.nodes import EMPTYING_TAINT, OUT_OF_STOCK_ANNOTATION
from extender.tools.simulate.model.agenda import Agenda
from extender.tools.simulate.model.measures import Measures, Unit
from extender.tools.simulate.model.plugins import HostPorts
from extender.tools.simulate.scenario.ip_supply import before_it_ran_out
from extender.tools.simulate.scenario.scenario import OutOfStock
from extender.tools.simulate.scenario.setting import Blueprint, Group, Setting
from extender.tools.simulate.scenario.usage import Meter, UsageProfile


@dataclass(slots=True, eq=False)
class Replica:
    group: Group
    blueprint: Blueprint
    pod: Pod
    profile: UsageProfile
    ends_at: float
    is_extra: bool = False  # of a burst: it does not count towards the replicas
    replaces_evicted: bool = False
    before_release: Pod | None = None  # while it has been taken from its ReplicaSet
    slot: int | None = None  # in the meter, once it runs
    unit: Unit | None = None


class Site:
    def __init__(self, setting: Setting, agenda: Agenda) -> None:
        self._setting, self._agenda = setting, agenda
        self.cluster = setting.new_cluster()
        self.names = list(setting.nodes)
        self.column_of = {name: column for column, name in enumerate(self.names)}
        self.measures = Measures(setting, self.cluster)
        self.meter = Meter()
        self.host_ports = HostPorts()
        self.on_node: dict[str, dict[str, Replica]] = {name: {} for name in self.names}  # by UID
        self.lost: Counter[str] = Counter()
        self.yet_to_join = {name for names in setting.history.joins.values() for name in names}
        self._yet_to_run_out = {name for name, supply in setting.ip_supplies.items() if supply.is_hindsight}
        self.without_ips: Counter[str] = Counter()
        self.frozen_ips: dict[str, list[int]] = {name: [] for name in self.names}  # in use when the subnet ran out
        self.tainted: set[str] = set()  # by the extender, for lack of IPs
        self.emptying: set[str] = set()  # likewise, by consolidation
        self.offers: dict[str, objects.Json] = {}  # to Batch pods, as the last patch of each node
        self.created: dict[str, datetime] = {}  # by the autoscaler
        self.sold_out: dict[str, list[OutOfStock]] = {name: [] for name in self.names}
        self._stuck: dict[str, dict[str, Replica]] = {name: {} for name in self.names}
        self._ips_in_use: Counter[str] = Counter()
        self._find_rows()
        self._ips = dict(zip(self.names, self.cluster[NodeIps].capacity[self.rows].tolist(), strict=True))
        self._ips |= {name: supply.pods for name, supply in setting.ip_supplies.items()}
        for name, load in setting.snapshot.own_loads.items():
            self.meter.start(self.column_of[name], UsageProfile(0, load, (0, 0)))
        self.refresh(sorted(self.yet_to_join | self._yet_to_run_out), setting.opening)

    def _find_rows(self) -> None:
        self.rows = np.array([self.cluster.nodes.row_of.get(name, 0) for name in self.names])

    def loads(self, elapsed: float) -> Floats:
        wanted = self.meter.measure(self._setting.curves.at(elapsed), len(self.names))
        return np.asarray(np.minimum(wanted, self.cluster.nodes.size[self.rows]))

    def refresh(self, names: list[str], now: float) -> None:
        """Show the cluster what has happened to these nodes. The pods of a lost node must be gone already."""
        for name in names:
            if self.lost[name]:
                self.cluster.remove_node(name, now)
            else:
                self.cluster.set_node(self._as_reported(name), now)
                self._start_stuck(name, now)
        self._find_rows()

    def _as_reported(self, name: str) -> objects.Node:
        node = msgspec.convert(msgspec.to_builtins(self._setting.nodes[name]), objects.Node)
        node.metadata.creation_timestamp, node.metadata.resource_version = self.created.get(name), str(self._agenda.now)
        node.spec.unschedulable |= name in self.yet_to_join  # it keeps its row, for the pods that cannot leave it
        config = self.cluster.config[IpConfig]
        if name in self._yet_to_run_out:
            node = before_it_ran_out(node, config.condition)
        if name in self.tainted:
            node.spec.taints += (self.cluster[NodeMarks].own_taint,)
        if name in self.emptying:
            node.spec.taints += (replace(EMPTYING_TAINT, value=self.cluster.config.installation),)
        if patch := self.offers.get(name):
            node.metadata.annotations |= patch["metadata"]["annotations"]
            node.status.allocatable = (node.status.allocatable or node.status.capacity) | patch["status"]["allocatable"]
        if self.without_ips[name]:
            shortage = objects.Condition(config.condition, str(config.condition_bad_value))
            node.status.conditions = (shortage, *node.status.conditions)
        if announced := [one.compute_class for one in self.sold_out[name] if one.announced]:
            node.metadata.annotations[OUT_OF_STOCK_ANNOTATION] = ",".join(announced)
        return node

    def _obstacle(self, pod: Pod) -> str | None:
        nodes, row = self.cluster.nodes, self.cluster.nodes.row_of[pod.node]
        says_so = self.cluster[NodeIps].shortage[row] and pod.node not in self._setting.ip_supplies
        is_short = self.without_ips[pod.node] or says_so
        is_full = self._ips_in_use[pod.node] >= min([self._ips[pod.node], *self.frozen_ips[pod.node]])
        if pod.needs_ip and (is_short or is_full):
            return "ip"
        if self.sold_out[pod.node] or row in nodes.out_of_stock:
            wanted = compute_class(pod.labels)
            missing = {one.compute_class for one in self.sold_out[pod.node]} | set(nodes.out_of_stock.get(row, ()))
            if missing & {"*", wanted, wanted.partition("/")[0]}:
                return "stock"
        return None

    def admit(self, replica: Replica, bound: Pod, now: float) -> None:
        obstacle = self._obstacle(bound)
        self._bind(replica, bound, obstacle, now)
        has_run_out = obstacle == "ip" and bound.node in self._yet_to_run_out
        if has_run_out and self._setting.ip_supplies[bound.node].is_announced:
            self._yet_to_run_out.remove(bound.node)
            self.refresh([bound.node], now)

    def adopt(self, replica: Replica, bound: Pod, now: float, *, lacks_ip: bool) -> None:
        """A pod that is on its node already."""
        self._bind(replica, bound, "ip" if lacks_ip else None, now)

    def _bind(self, replica: Replica, bound: Pod, obstacle: str | None, now: float) -> None:
        bound.started = bound.ready = obstacle is None
        bound.has_ip = obstacle != "ip"
        replica.pod, self.on_node[bound.node][bound.uid] = bound, replica
        self.cluster.set_pod(bound, now)
        self.host_ports.count(bound, replica.blueprint.pod.spec, 1)
        replica.unit = self.measures.count_bound(bound, self.column_of[bound.node], obstacle)
        if obstacle:
            self._stuck[bound.node][bound.uid] = replica
        else:
            self._start(replica, now)

    def _start(self, replica: Replica, now: float) -> None:
        pod = replica.pod
        self._ips_in_use[pod.node] += pod.needs_ip
        replica.slot = self.meter.start(self.column_of[pod.node], replica.profile, pod)
        self.measures.count_start(replica.blueprint.pod, pod.row, pod.created, now)

    def make_offers(self) -> None:
        """As the leader would."""
        offers, now = self.cluster[Offers], self._agenda.now
        changes = [one for one in offers.changes(now) if one]
        for _, name, spare in changes:
            self.offers.pop(name, None)
            if (patch := offers.patch(name, spare, now)) and patch["metadata"]["annotations"][MARK]:
                self.offers[name] = patch
        self.measures.counts["offers"] += len(changes)
        self.refresh([one.node for one in changes], now)

    def freeze_ips(self, name: str, sign: int) -> None:
        """Its subnet runs out, and nothing says so; or with a `sign` of -1, has IPs again."""
        frozen = self.frozen_ips[name]
        self.frozen_ips[name] = [*frozen, self._ips_in_use[name]] if sign > 0 else frozen[1:]

    def report_failures(self, now: float) -> None:
        """The kubelet's events."""
        for pod in (replica.pod for on_node in self._stuck.values() for replica in on_node.values()):
            if not pod.has_ip:
                self.cluster[IpLimits].events.record(pod.uid, pod.placed_at, now, now)

    def _start_stuck(self, name: str, now: float) -> None:
        for replica in list(self._stuck[name].values()):
            if not self._obstacle(replica.pod):
                del self._stuck[name][replica.pod.uid]
                replica.pod = replace(replica.pod, started=True, ready=True, has_ip=True, running_since=now)
                self.cluster.set_pod(replica.pod, now)
                self._start(replica, now)

    def remove(self, replica: Replica, now: float) -> None:
        pod = replica.pod
        self.cluster.remove_pod(pod.uid, now)
        if replica.slot is None:
            self.measures.count_wait(pod.created, now)
        else:
            self.meter.stop(replica.slot)
            if pod.needs_ip and not self.lost[pod.node] and (cooldown := self.cluster[IpLimits].cooldown_on(pod.node)):
                self._agenda.after(cooldown, partial(self._return_ip, pod.node))
            else:
                self._ips_in_use[pod.node] -= pod.needs_ip
        if pod.node:
            del self.on_node[pod.node][pod.uid]
            self._stuck[pod.node].pop(pod.uid, None)
            self.host_ports.count(pod, replica.blueprint.pod.spec, -1)
            self.measures.count_gone(pod, self.column_of[pod.node], replica.unit)
            if not self.lost[pod.node]:
                self._start_stuck(pod.node, now)

    def _return_ip(self, name: str) -> None:
        """The CNI holds it back from every scheduler's pods, whether or not the scheduler knows."""
        self._ips_in_use[name] -= 1
        self._start_stuck(name, self._agenda.now)

    def usage_of(self, pod: Pod) -> Floats:
        """NaN until it has been measured."""
        slot = self.on_node[pod.node][pod.uid].slot
        return np.full(2, np.nan) if slot is None else np.asarray(self.meter.of_pods[slot])

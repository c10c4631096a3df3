"""A scenario and cluster files, checked and turned into what every run starts from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from extender.base.errors import InputError
from extender.base.problems import Problems
from extender.features.autoscaling.autoscalers import Autoscalers, Running
from extender.features.autoscaling.marks import IP_TAINT
from extender.features.ips.events import NO_IP_ANNOTATION
from extender.features.ips.limits import IpLimits
from extender.features.prices.bill import money
from extender.features.prices.prices import Prices
from extender.features.registry import Config, new_cluster
from extender.features.slo_config import SloConfig
from extender.kube import objects, resources
from extender.moves.config import MovesConfig, Namespaces
from extender.state import Cluster, Pod, Workload, reduce_pod
from extender.state.nodes.nodes import EMPTYING_TAINT
from extender.state.units.policies import parse_policy
from extender.tools import templates
from extender.tools.manifests import (
    Found,
    Manifest,
    in_currency_of,
    live_pods,
    load_objects,
    origin_of,
    read_each,
    unused_kinds,
)
from extender.tools.simulate.scenario import manifests as short
from extender.tools.simulate.scenario.held import held_pods
from extender.tools.simulate.scenario.history import History, reason_to_stay
from extender.tools.simulate.scenario.ip_supply import supplies_in
from extender.tools.simulate.scenario.scenario import MAX_NAME_LENGTH, MAX_PODS, Behaviour, Scenario, SomeNodes
from extender.tools.simulate.scenario.snapshot import Snapshot
from extender.tools.simulate.scenario.usage import Curves, Profiler, UsageProfile

_EARLIEST_START = 1e9
_MODEL_AUTOSCALER = Running("The simulator's autoscaler", "a pool has a maxSize")
WORKLOAD_KINDS = "Deployment", "ReplicaSet", "StatefulSet", "Job"
_ROLLING_KINDS = "Deployment", "StatefulSet"


class Blueprint(NamedTuple):
    source: objects.Pod
    pod: Pod  # as it awaits a node


class Existing(NamedTuple):
    """A pod from the cluster files."""

    blueprint: Blueprint
    bound: Pod | None  # if it starts where it is
    profile: UsageProfile | None  # if the files tell what it uses
    original: Pod  # as the files have it


@dataclass(eq=False)
class Group:
    """The pods of one controller."""

    name: str
    blueprint: Blueprint
    replicas: int
    behaviour: Behaviour
    profiler: Profiler
    existing: list[Existing] = field(default_factory=list)

    @property
    def replaces_finished_pods(self) -> bool:
        workload = self.blueprint.pod.workload
        return workload is not None and workload.kind != "Job"


class Setting:
    def __init__(
        self, scenario: Scenario, file: Path, config: Config, manifests: list[Manifest], pilot: tuple[str, ...] = ()
    ) -> None:
        """With a `pilot`, only the pods of those namespaces come through us."""
        scope = Namespaces(include=pilot) if pilot else config.rebalance.namespaces
        for_real = config.changed(MovesConfig, dry_run=False, namespaces=scope)  # a simulation is a dry run already
        self.scenario, self.config, self._file = scenario, in_currency_of(manifests, for_real), file
        self.manifests, self.pilot = manifests, pilot
        self.curves = Curves(file.parent)
        self.groups: list[Group] = []
        self.named: dict[str, list[Group]] = {}  # by name, and by namespace/name
        self.nodes: dict[str, objects.Node] = {}
        self.states_prices = any(pool.price for pool in scenario.pools)  # a pool with none is then free
        self.autoscaled = {name for pool in scenario.pools if pool.is_autoscaled for name in pool.node_names}
        self._profiler = self._profiler_for(Behaviour(), str(file))
        self._read_nodes(manifests)
        self._fixtures = self._read_fixtures(manifests)
        self._read_workloads(manifests)
        pods = live_pods(manifests)
        # Of a run, which replays the history before it takes any figure.
        self.opening = max([_EARLIEST_START, *(pod.placed_at + 1 for _, pod in pods)])
        self.autoscalers = [_MODEL_AUTOSCALER] * bool(self.autoscaled)
        self._detect(manifests, pods)
        cluster = self.new_cluster()
        self.other_kinds = unused_kinds(cluster, manifests)
        self.virtual = cluster.nodes.named(cluster.nodes.virtual)
        self.estimates_prices = bool(cluster[Prices].is_estimate.any())
        self.snapshot = Snapshot(manifests, pods, cluster)
        self.ip_supplies = supplies_in(self.snapshot, cluster) if self.reschedules else {}
        self.held = held_pods(self.snapshot, self.new_cluster, self.opening, reschedules=self.reschedules)
        has_own_pods = bool(self.snapshot.pods) or not scenario.workloads
        self.is_unmeasured = bool(manifests) and has_own_pods and not (self.snapshot.readings or self.snapshot.measured)
        if not self.tells_heat:  # as in that cluster, no scheduler gets a reading
            self.config = self.config.model_copy(update={"load": config.load.model_copy(update={"source": "none"})})
        self.staying: dict[Pod, str] = {}  # although pods are rescheduled, and why
        moving = self._group_existing(cluster)
        self.history = History(self.snapshot, moving, self.nodes, config.load.window, scenario.readings)
        self.start = self.opening + self.history.length
        self._check()

    @property
    def reschedules(self) -> bool:
        return self.scenario.existing_pods == "reschedule"

    @property
    def is_replay(self) -> bool:
        """Whether a run only places the files' pods afresh, so that its figures can be held against today's."""
        adds_pods = any(one.replicas > len(one.existing) for one in self.groups)
        return self.reschedules and not (self.scenario.pools or self.scenario.events or adds_pods)

    @property
    def tells_heat(self) -> bool:
        """Whether usage comes from the files or from the scenario's author, and not from our defaults."""
        return not self.is_unmeasured or self.scenario.states_usage

    @property
    def averages_usage(self) -> bool:
        """Whether pods change nodes with no more than a share of their old node's reading."""
        return bool(self.reschedules and self.snapshot.loads and not self.snapshot.measured)

    @property
    def title(self) -> str:
        """The cluster and the date, as far as the files tell."""
        if origin := origin_of(self.manifests):
            taken = origin.metadata.creation_timestamp
            return origin.metadata.name + (f", {taken:%Y-%m-%d %H:%M} UTC" if taken else "")
        readings = read_each(self.manifests, resources.NODE_METRICS, objects.NodeMetrics)
        latest = max((objects.epoch(one.timestamp) for one in readings), default=0)
        return self._file.name + f", {objects.timestamp(latest)[:10]}" * bool(latest)

    def comes_through_us(self, pod: Pod) -> bool:
        return not self.pilot or pod.namespace in self.pilot

    def money(self, amount: float) -> str:
        return money(amount, self.config.prices.currency, self.estimates_prices)

    def new_cluster(self, config: Config | None = None) -> Cluster:
        cluster = new_cluster(config or self.config)
        for node in self.nodes.values():
            cluster.set_node(node, self.opening)
        load_objects(cluster, self._fixtures, self.opening)
        cluster[Autoscalers].assume(self.autoscalers)
        return cluster

    def nodes_of(self, some: SomeNodes) -> list[str]:
        in_pool = (name for name, node in self.nodes.items() if node.metadata.labels.get(short.POOL_LABEL) == some.pool)
        return list(some.nodes or in_pool)[: some.count]

    def _error(self, key: str, message: str) -> InputError:
        return InputError(f"{self._file}: {key}: {message}")

    def _expect_nodes(self, names: tuple[str, ...], key: str) -> None:
        if unknown := [name for name in names if name not in self.nodes]:
            raise self._error(key, f"there is no node {unknown[0]!r:.60}; a pool's nodes are named <pool>-1 and up")

    def _read_nodes(self, manifests: list[Manifest]) -> None:
        found = [manifest for manifest in manifests if manifest.is_a(resources.NODES)]
        for index, pool in enumerate(self.scenario.pools):
            if any(other.name == pool.name for other in self.scenario.pools[:index]):
                raise self._error(f"pools[{index}].name", f"{pool.name!r:.60} is used twice")
            found += short.nodes_of(pool, f"{self._file}: pools[{index}]", self.config, is_priced=self.states_prices)
        load_objects(new_cluster(self.config), found, 0)  # so that a fault is blamed on its file
        self.nodes = {node.metadata.name: node for node in (manifest.read_as(objects.Node) for manifest in found)}
        for node in self.nodes.values():  # each run decides that for itself
            node.spec.taints = tuple(
                taint for taint in node.spec.taints if taint.key not in (IP_TAINT.key, EMPTYING_TAINT.key)
            )
        if not self.nodes:
            raise self._error("pools", "expected at least one node, here or in --cluster files")
        for index, dataset in enumerate(self.scenario.datasets):
            self._expect_nodes(dataset.nodes, f"datasets[{index}].nodes")
            for name in dataset.nodes:
                self.nodes[name].metadata.labels |= short.worker_label(dataset)

    def _detect(self, manifests: list[Manifest], pods: list[Found]) -> None:
        """What the service would find in the files. It is noted as in a snapshot, since a run starts with no pods."""
        load_objects(cluster := new_cluster(self.config), manifests, self.opening)
        cluster.advance(self.opening)
        self.autoscalers += cluster[Autoscalers].running
        for name in cluster.nodes.existing():
            self.nodes[name].metadata.annotations |= cluster[IpLimits].annotations_for(name)
        for source, pod in pods:
            if pod.uid in cluster[IpLimits].events.failures and not pod.has_ip:
                source.metadata.annotations[NO_IP_ANNOTATION] = "true"

    def _read_fixtures(self, manifests: list[Manifest]) -> list[Manifest]:
        kinds = resources.POLICIES, resources.PVCS, resources.DATASETS, resources.NAMESPACES, resources.SERVICES
        found = [manifest for manifest in manifests if any(map(manifest.is_a, (*kinds, resources.CLUSTER_POLICIES)))]
        of_slo = SloConfig(Problems()).handlers()
        found += [manifest for manifest in manifests if any(map(manifest.enters_by, of_slo))]
        found += [short.pvc_of(dataset, str(self._file)) for dataset in self.scenario.datasets]
        for index, written in enumerate(self.scenario.policies):
            found.append(manifest := short.policy_of(written, f"{self._file}: policies[{index}]"))
            with manifest.blamed():
                if not (is_for_all := manifest.is_a(resources.CLUSTER_POLICIES)) and not manifest.is_a(
                    resources.POLICIES
                ):
                    raise ValueError(
                        f"expected a ResourcePolicy of {resources.POLICIES.api_version}, or a ClusterResourcePolicy"
                    )
                source = manifest.read_as(objects.ClusterResourcePolicy if is_for_all else objects.ResourcePolicy)
                if ignored := list(parse_policy(source).spec.not_honoured()):
                    raise ValueError(ignored[0])
        return found

    def _profiler_for(self, behaviour: Behaviour, origin: str) -> Profiler:
        try:
            return self.curves.profiler(behaviour.usage or self.scenario.usage)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None

    def _add_group(self, group: Group, name: str) -> Group:
        self.groups.append(group)
        for key in {name, group.name}:
            self.named.setdefault(key, []).append(group)
            self.named.setdefault(f"{group.blueprint.pod.namespace}/{key}", []).append(group)
        return group

    def _read_workloads(self, manifests: list[Manifest]) -> None:
        # A ReplicaSet or Job that another workload owns would count twice.
        workloads = (one for one in manifests if one.kind in WORKLOAD_KINDS and not _is_owned(one))
        found = [(manifest, Behaviour()) for manifest in workloads]
        for index, workload in enumerate(self.scenario.workloads):
            found.append((short.workload_of(workload, f"{self._file}: workloads[{index}]"), workload))
        for manifest, behaviour in found:
            profiler = self._profiler_for(behaviour, manifest.origin)
            with manifest.blamed():
                source, replicas = templates.pod_of(manifest)
                name = source.metadata.name
                if source.key in self.named or manifest.kind in ("DaemonSet", "CronJob"):
                    raise ValueError("the name is used twice" if source.key in self.named else "kind: not modelled")
                if len(name) > MAX_NAME_LENGTH:
                    raise ValueError(f"name: expected at most {MAX_NAME_LENGTH} characters")
                if behaviour.roll_every and manifest.kind not in _ROLLING_KINDS:
                    raise ValueError("rollEvery: only a Deployment or a StatefulSet rolls")
                first = reduce_pod(source, to_place=True)
            for copy in range(1, behaviour.copies + 1):
                own = f"{name}-{copy}" if behaviour.copies > 1 else name
                owner = first.workload and first.workload._replace(name=own)
                peers = first.peers._replace(workload=owner) if first.peers and owner else first.peers
                pod = msgspec.structs.replace(first, workload=owner, peers=peers)
                self._add_group(Group(own, Blueprint(source, pod), max(replicas, 0), behaviour, profiler), name)

    def _group_existing(self, cluster: Cluster) -> list[Pod]:
        """Returns the pods that are to be placed."""
        moving = []
        groups: dict[Workload | str, Group] = {key: one for one in self.groups if (key := one.blueprint.pod.workload)}
        for found in self.snapshot.pods:
            source, pod = found
            blueprint, load = Blueprint(source, reduce_pod(source, to_place=True)), self.snapshot.loads.get(pod)
            stays = pod.node in self.nodes and (pod.is_tied_to_its_node or not self.reschedules)
            if pod.node in self.nodes and not stays and (reason := reason_to_stay(cluster, found)):
                self.staying[pod], stays = reason, True
            owner, name = (pod.workload, pod.workload.name) if pod.workload else (pod.key, pod.name)
            if owner not in groups:
                groups[owner] = self._add_group(Group(name, blueprint, 0, Behaviour(), self._profiler), name)
            if pod in self.held:
                groups[owner].existing.append(Existing(blueprint, None, None, pod))
            elif stays or not pod.is_tied_to_its_node:
                profile = UsageProfile(0, load, (0, 0)) if load else None
                groups[owner].existing.append(Existing(blueprint, pod if stays else None, profile, pod))
                moving += [] if stays else [pod]
        self.opening = max([self.opening, *(policy.created + 1 for policy in cluster.policies.valid.values())])
        return moving

    def _check(self) -> None:
        if unknown := sorted(set(self.pilot) - {one.blueprint.pod.namespace for one in self.groups}):
            raise InputError(f"--namespace: there is no pod or workload in {unknown[0]!r:.80}")
        scenario, pvcs = self.scenario, self.new_cluster().pvcs.orders
        for index, workload in enumerate(scenario.workloads):
            if unknown := [name for name in workload.datasets if f"{workload.namespace}/{name}" not in pvcs]:
                raise self._error(f"workloads[{index}].datasets", f"there is no dataset {unknown[0]!r:.60}")
        peaks, bursts = {group: group.replicas for group in self.groups}, 0
        for index, event in enumerate(scenario.events):
            for key, action in event:
                place = f"events[{index}].{type(event).model_fields[key].alias}"
                if isinstance(action, SomeNodes):
                    self._expect_nodes(action.nodes, f"{place}.nodes")
                    if action.pool and not self.nodes_of(SomeNodes(pool=action.pool)):
                        raise self._error(f"{place}.pool", f"there is no pool {action.pool!r:.60}")
                elif hasattr(action, "workload") and action.workload not in self.named:
                    raise self._error(f"{place}.workload", f"there is no workload {action.workload!r:.60}")
            for group in self.named[event.rollout.workload] if event.rollout else ():
                if not ((owner := group.blueprint.pod.workload) and owner.kind in _ROLLING_KINDS):
                    raise self._error(f"events[{index}].rollout", "only a Deployment or a StatefulSet rolls")
                if event.at < group.behaviour.start:
                    raise self._error(f"events[{index}].at", f"{group.name} has not started by then")
                bursts += max(peaks[group], len(group.existing))
            if scale := event.scale:
                bursts += scale.replicas * len(self.named[scale.workload])
                peaks |= {group: max(peaks[group], scale.replicas) for group in self.named[scale.workload]}
            bursts += event.burst.pods * len(self.named[event.burst.workload]) if event.burst else 0
        turnover = (peak * (1 + scenario.duration * one.behaviour.renewals_a_second) for one, peak in peaks.items())
        if sum(turnover) + bursts > MAX_PODS:
            raise self._error("workloads", f"more than the limit of {MAX_PODS:,} pods would be created")


def _is_owned(manifest: Manifest) -> bool:
    with manifest.blamed():
        return bool(manifest.read_as(objects.Object).metadata.owner_references)

"""Which CNI hands out a node's IPs. The first sign that fits decides, and an unclear one sets no limit."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec

from extender.features.ips.cni import aws, azure, cilium
from extender.features.ips.cni.pod_cidr import RangeUse
from extender.features.ips.config import IpConfig
from extender.kube import objects
from extender.state import UNKNOWN, Nodes, Pod
from extender.state.nodes.nodes import Node
from extender.state.pods.pods import BRANCH_ENI

_AZURE_LABEL = "kubernetes.azure.com/podnetwork-type"
_FLANNEL_ANNOTATION = "flannel.alpha.coreos.com/kube-subnet-manager"
_GKE_LABEL = "cloud.google.com/gke-nodepool"
_NEW_SECONDS = 300  # so long may a new node be without its aws-node pod
_REPLACEMENT_SECONDS = 15  # and an old one, between two


class Finding(objects.Frozen, frozen=True):
    source: str
    evidence: str  # for a person; it names no node, so that nodes can be grouped by it
    is_clear: bool = True  # or the source sets no limit
    cooldown: Annotated[float, msgspec.Meta(ge=0, le=86400)] = 0
    has_own_range: bool = False  # so its neighbours' running out says nothing of it


NO_SIGN = Finding("events", "no sign of a CNI that states a limit")


class _Signs(NamedTuple):
    """What a Node shows besides its labels."""

    cidrs: tuple[str, ...]
    has_terway: bool
    has_flannel: bool


class Detector:
    """Holds what the CNIs publish. That has a life of its own, and may come before a node or outlast it."""

    def __init__(self, config: IpConfig, nodes: Nodes) -> None:
        self._config = config
        self._nodes = nodes
        self.signs: dict[str, _Signs] = {}  # of the nodes that exist
        self.azure: dict[str, azure.Supply | None] = {}  # None for a NodeNetworkConfig that states no limit
        self.cilium: dict[str, cilium.Supply | None] = {}  # None for a CiliumNode that cannot be read
        self.cilium_configs = cilium.Configs()
        self.agents = aws.Agents()
        self._last_agents: dict[str, tuple[aws.Settings, float]] = {}  # with when they went
        self.awaiting_agent: dict[str, float] = {}  # until when
        self._uses: dict[str, RangeUse] = {}
        self._unmarked: dict[str, int] = {}  # nodes with only a pod CIDR: 1 if their pods keep to it, -1 if not, else 0
        self._votes = 0  # the sum of those
        self._majorities: set[bool] = set()  # that nodes with no pod have gone by
        self._served = Counter[str]()  # by node, the pods that have an IP
        self._aws_limits: dict[str, int] = {}
        self._disproved: dict[str, int] = {}  # those of them that the node has passed

    def set_node(self, node: objects.Node) -> None:
        said = node.metadata.annotations
        signs = _Signs(node.spec.cidrs, self._config.capacity_annotation in said, _FLANNEL_ANNOTATION in said)
        self.signs[node.metadata.name] = signs

    def remove_node(self, name: str) -> None:
        self._votes -= self._unmarked.pop(name, 0)
        of_aws = self._last_agents, self.awaiting_agent, self._aws_limits, self._disproved
        for by_node in (self.signs, self._uses, *of_aws):
            by_node.pop(name, None)

    def remove_agent(self, key: str, now: float) -> None:
        name = self.agents.node_of.get(key, "")
        if name in self.signs and (settings := self.agents.on(name)):
            self._last_agents[name] = settings, now
        self.agents.remove(key)

    def count_pod(self, pod: Pod, sign: int) -> bool:
        """Returns whether that may change the finding."""
        if pod.needs_ip and pod.has_ip and not pod.terminating:
            self._served[pod.node] += sign
            if not self._served[pod.node]:
                del self._served[pod.node]
        is_over = self._served[pod.node] > self._aws_limits.get(pod.node, math.inf)
        if not (use := self._uses.get(pod.node)):
            return is_over
        before = use.is_kept
        use.count(pod, sign)
        return is_over or use.is_kept != before

    def _details(self, name: str) -> Node:
        return self._nodes.details[self._nodes.row_of[name]]

    def labels(self, name: str) -> Mapping[str, str]:
        return self._details(name).labels

    def has_trunk(self, name: str) -> bool:
        return bool(self._nodes.allocatable[BRANCH_ENI][self._nodes.row_of[name]])

    def agent_settings(self, name: str, now: float) -> aws.Settings | None:
        """Those of the node's aws-node pod, or of the one that is about to come."""
        self.awaiting_agent.pop(name, None)
        if settings := self.agents.on(name):
            return settings
        settings, went = self._last_agents.get(name, (None, -math.inf))
        if now < (until := went + _REPLACEMENT_SECONDS):
            self.awaiting_agent[name] = until
            return settings
        created = self._nodes.created[self._nodes.row_of.get(name, UNKNOWN)]
        if now < (until := float(created or now) + _NEW_SECONDS) and aws.may_run_agent(self._details(name).labels):
            self.awaiting_agent[name] = until
            return self.agents.usual
        return None

    def find(self, name: str, agent: aws.Settings | None) -> Finding:
        self._aws_limits.pop(name, None)
        self._votes -= self._unmarked.pop(name, 0)
        if self.signs[name].has_terway:
            return Finding("terway", f"the annotation {self._config.capacity_annotation}")
        return (
            self._azure(name)
            or (self._beside_agent(name, agent) if self.agents.on(name) else None)
            or self._cilium(name)
            or self._host_local(name)
            or self._aws(name, agent, "an aws-node pod is due")
            or self._by_pods_alone(name)
            or NO_SIGN
        )

    def _azure(self, name: str) -> Finding | None:
        if supply := self.azure.get(name):
            return Finding("azure", "a NodeNetworkConfig", has_own_range=supply.is_static)
        if name in self.azure:
            return Finding("azure", "a NodeNetworkConfig, but it states no limit", is_clear=False)
        if self.labels(name).get(_AZURE_LABEL) in ("overlay", "vnetblock"):
            evidence = f"the label {_AZURE_LABEL}, but no NodeNetworkConfig is seen"
            return Finding("azure", evidence, is_clear=False, has_own_range=True)
        return None

    def _beside_agent(self, name: str, agent: aws.Settings | None) -> Finding | None:
        """aws-node may have been left running when Cilium took over. The pods' IPs tell."""
        supply, mode = self.cilium.get(name), self.cilium_configs.mode
        if supply and mode in (cilium.CLUSTER_POOL, cilium.KUBERNETES):
            cidrs = supply.cidrs if mode == cilium.CLUSTER_POOL else self.signs[name].cidrs
            found = self._by_ranges(name, "cilium", f"a CiliumNode, in {mode} mode", cidrs, needs_proof=True)
            if found.is_clear:
                return found
        return self._aws(name, agent, "an aws-node pod")

    def _aws(self, name: str, agent: aws.Settings | None, evidence: str) -> Finding | None:
        if agent is None:
            return None
        instance_type = self.labels(name).get(aws.TYPE_LABEL, "")
        but = aws.obstacle(instance_type, agent)
        if limit := aws.limit_of(instance_type, agent, self.has_trunk(name)):
            if self._served[name] > limit.pods or self._disproved.get(name) == limit.pods:
                self._disproved[name], but = limit.pods, "more pods have had an IP than its settings allow"
            else:
                self._aws_limits[name] = limit.pods
        return Finding("aws", f"{evidence}, but {but}" if but else evidence, not but, agent.cooldown, agent.is_ipv6)

    def _cilium(self, name: str) -> Finding | None:
        mode = self.cilium_configs.mode
        if name not in self.cilium or mode == cilium.NOT_ALLOCATING:
            return None
        if not (supply := self.cilium[name]):
            return Finding("cilium", "a CiliumNode, but it cannot be read", is_clear=False)
        if mode in cilium.GROWING_MODES or mode == cilium.CLUSTER_POOL:
            return Finding("cilium", f"a CiliumNode, in {mode} mode", has_own_range=mode == cilium.CLUSTER_POOL)
        if mode == cilium.KUBERNETES:
            return self._by_ranges(name, "cilium", f"a CiliumNode, in {mode} mode", self.signs[name].cidrs)
        # It may be chained to another CNI, or left over. Only its own ranges can be checked against the pods' IPs.
        if found := self._host_local(name):
            return found
        evidence = "a CiliumNode, in a mode that cilium-config does not show"
        if supply.grows or not supply.cidrs:
            return Finding("cilium", evidence, is_clear=False)
        return self._by_ranges(name, "cilium", evidence, supply.cidrs, needs_proof=mode != cilium.UNCONFIGURED)

    def _host_local(self, name: str) -> Finding | None:
        signs = self.signs[name]
        if signs.has_flannel:
            return self._by_ranges(name, "pod-cidr", f"the annotation {_FLANNEL_ANNOTATION}", signs.cidrs)
        if _GKE_LABEL in self.labels(name):
            return self._by_ranges(name, "pod-cidr", f"the label {_GKE_LABEL}", signs.cidrs)
        return None

    def outvoted(self) -> list[str]:
        """The nodes with no pod yet, if any of them has gone by a majority that no longer holds."""
        if self._majorities <= {self._votes > 0}:
            return []
        self._majorities.clear()
        return [name for name, vote in self._unmarked.items() if not vote]

    def _by_pods_alone(self, name: str) -> Finding | None:
        """host-local leaves no mark, and Calico ignores the pod CIDR. A node with no pod yet goes by the others."""
        if not (cidrs := self.signs[name].cidrs):
            return None
        evidence = "pods' IPs lie in their nodes' pod CIDRs"
        found = self._by_ranges(name, "pod-cidr", evidence, cidrs, needs_proof=self._votes <= 0)
        is_kept = self._uses[name].is_kept if name in self._uses else None
        self._unmarked[name] = 0 if is_kept is None else 1 if is_kept else -1
        self._votes += self._unmarked[name]
        self._majorities |= set() if self._unmarked[name] else {self._votes > 0}
        return found if found.is_clear else None

    def _by_ranges(
        self, name: str, source: str, evidence: str, cidrs: tuple[str, ...], *, needs_proof: bool = False
    ) -> Finding:
        but = "the node has no valid range"
        with suppress(ValueError):
            if name not in self._uses or self._uses[name].cidrs != cidrs:
                self._uses[name] = RangeUse(cidrs, self._details(name).pods)
            is_kept = self._uses[name].is_kept
            if cidrs and (is_kept or (is_kept is None and not needs_proof)):
                return Finding(source, evidence, has_own_range=True)
            if cidrs:
                but = "no pod has an IP from its range yet" if is_kept is None else "a pod's IP lies outside its range"
        return Finding(source, f"{evidence}, but {but}", is_clear=False)

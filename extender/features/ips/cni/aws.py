"""The AWS VPC CNI publishes no count. A node's limit follows from its instance type and its aws-node pod's settings."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec

from extender.features.ips.limit import Limit
from extender.kube import objects
from extender.state.nodes.nodes import NAME_FIELD

NAMESPACE, LABEL, AGENT = "kube-system", "k8s-app", "aws-node"
TYPE_LABEL = "node.kubernetes.io/instance-type"
_WITHOUT_AGENT = "fargate", "hybrid", "auto"  # compute types
_PREFIX_SIZE = 16
_COOLDOWN = 30
_LONGEST_COOLDOWN = 3600
_TRUE = "1", "t", "T", "true", "True", "TRUE"  # as Go reads them
_NUMBER = re.compile(r"\+?[0-9]{1,18}")
_SWITCHES = "ENABLE_PREFIX_DELEGATION", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "ENABLE_POD_ENI", "ENABLE_IPv6"
_MAX_ENI = "MAX_ENI"


class _Variable(objects.Struct):
    name: str = ""
    value: str = ""
    value_from: objects.Present | None = None


class _Container(objects.Struct):
    name: str = ""
    env: tuple[_Variable, ...] = ()
    env_from: tuple[objects.Present, ...] = ()


class _Spec(objects.Struct):
    node_name: str = ""
    containers: tuple[_Container, ...] = ()
    affinity: objects.Affinity = objects.Affinity()


class AgentPod(objects.Object):
    """The only kind of pod whose environment we decode."""

    spec: _Spec = msgspec.field(default_factory=_Spec)

    @property
    def node(self) -> str:
        """A DaemonSet's pod names its node in its affinity, before it is bound."""
        required = self.spec.affinity.node_affinity.required or objects.NodeSelector()
        fields = (one for term in required.node_selector_terms for one in term.match_fields)
        named = (name for one in fields if (one.key, one.operator) == (NAME_FIELD, "In") for name in one.values)
        return self.spec.node_name or next(named, "")


class Settings(NamedTuple):
    has_prefixes: bool = False
    has_custom_network: bool = False
    has_pod_enis: bool = False
    is_ipv6: bool = False
    max_eni: int = 0
    cooldown: int = _COOLDOWN
    unclear: str = ""  # why the others cannot be relied on


def settings_of(pod: AgentPod) -> Settings:
    """As in the CNI, a value that cannot be parsed counts as unset."""
    if not (container := next((one for one in pod.spec.containers if one.name == AGENT), None)):
        return Settings(unclear=f"it has no container named {AGENT}")
    env = {one.name: None if one.value_from or "$(" in one.value else one.value for one in container.env}

    def number(name: str, default: int) -> int:
        return int(text) if _NUMBER.fullmatch(text := env.get(name) or "") else default

    cooldown = min(number("IP_COOLDOWN_PERIOD", _COOLDOWN), _LONGEST_COOLDOWN)
    for name in (*_SWITCHES, _MAX_ENI):
        if env.get(name, None if container.env_from else "") is None:
            return Settings(cooldown=cooldown, unclear=f"its {name} may come from another object")
    prefixes, custom, pod_enis, ipv6 = (env.get(name) in _TRUE for name in _SWITCHES)
    return Settings(prefixes, custom, pod_enis, ipv6, number(_MAX_ENI, 0), cooldown)


class Instance(NamedTuple):
    interfaces: int
    addresses: int  # on each, of which the first is the interface's own
    takes_prefixes: bool
    takes_a_trunk: bool


@cache
def instances() -> Mapping[str, Instance]:
    text = re.sub(r"#.*\n", "", (files(__package__) / "aws_instances.txt").read_text()).replace("\n  ", " ")
    found: dict[str, Instance] = {}
    for interfaces, addresses, flags, *families in map(str.split, text.splitlines()):
        instance = Instance(int(interfaces), int(addresses), "p" in flags, "t" in flags)
        for family, _, sizes in (one.partition(".") for one in families):
            found |= {f"{family}.{size}": instance for size in sizes.split(",")}
    return found


def may_run_agent(labels: Mapping[str, str]) -> bool:
    is_linux = labels.get("kubernetes.io/os", "linux") == "linux"
    has_own_network = labels.get("eks.amazonaws.com/compute-type") in _WITHOUT_AGENT
    return is_linux and not has_own_network and labels.get(TYPE_LABEL) in instances()


def obstacle(instance_type: str, settings: Settings) -> str:
    """Why there is no limit, if there is none."""
    if settings.unclear:
        return settings.unclear
    if settings.is_ipv6:
        return "it hands out IPv6 addresses"
    return "" if instance_type in instances() else f"the instance type {instance_type!r:.40} is unknown"


def limit_of(instance_type: str, settings: Settings, has_trunk: bool) -> Limit | None:
    """A trunk stays attached when the setting that asked for it has gone."""
    if obstacle(instance_type, settings):
        return None
    instance = instances()[instance_type]
    attached = min(instance.interfaces, settings.max_eni or instance.interfaces)
    trunk = has_trunk or (settings.has_pod_enis and instance.takes_a_trunk and attached > 1)
    usable = max(attached - trunk - settings.has_custom_network, 0)
    each = (instance.addresses - 1) * (_PREFIX_SIZE if settings.has_prefixes and instance.takes_prefixes else 1)
    return Limit(usable * each, f"{instance_type}, {usable} interface(s) of {each}")


class _Agent(NamedTuple):
    created: float
    settings: Settings


class Agents:
    """The aws-node pods."""

    def __init__(self) -> None:
        self.node_of: dict[str, str] = {}  # by the pod's key
        self._on: dict[str, dict[str, _Agent]] = {}
        self._tally = Counter[Settings]()

    def add(self, pod: AgentPod) -> None:
        agent = _Agent(objects.epoch(pod.metadata.creation_timestamp), settings_of(pod))
        self.node_of[pod.key] = pod.node
        self._on.setdefault(pod.node, {})[pod.key] = agent
        self._tally[agent.settings] += 1

    def remove(self, key: str) -> None:
        if (node := self.node_of.pop(key, None)) is not None:
            self._tally -= Counter([self._on[node].pop(key).settings])
            if not self._on[node]:
                del self._on[node]

    def on(self, node: str) -> Settings | None:
        return max(self._on[node].values()).settings if node in self._on else None

    @property
    def usual(self) -> Settings | None:
        """What a new node's pod will have."""
        if len(self._tally) > 1:
            return Settings(unclear="the others differ in their settings")
        return next(iter(self._tally), None)

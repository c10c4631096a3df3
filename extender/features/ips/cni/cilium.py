"""Cilium's CiliumNode. A range is a limit; a pool that grows on demand is one only at its ceiling, or once stalled."""

from typing import NamedTuple

import msgspec

from extender.features.ips.limit import MOST, Limit, addresses_in
from extender.kube.objects import Object, Present, epoch

CONFIG_MAP = "cilium-config"
CLUSTER_POOL, KUBERNETES = "cluster-pool", "kubernetes"
GROWING_MODES = "eni", "azure", "alibabacloud", "multi-pool", "crd"
NOT_ALLOCATING, UNCONFIGURED, UNKNOWN = "not allocating", "unconfigured", "unknown"  # ours


class _Struct(msgspec.Struct, rename="kebab", gc=False):
    pass


class _Addresses(_Struct):
    ipv4: str = ""


class _Needed(_Struct):
    ipv4_addrs: int = 0


class _Pool(_Struct):
    pool: str = ""
    cidrs: tuple[str, ...] = ()
    allow_first_ip: bool = msgspec.field(default=False, name="allowFirstIP")
    allow_last_ip: bool = msgspec.field(default=False, name="allowLastIP")
    needed: _Needed = msgspec.field(default_factory=_Needed)


class _Pools(_Struct):
    requested: tuple[_Pool, ...] = ()
    allocated: tuple[_Pool, ...] = ()


class _Ipam(_Struct):
    pod_cidrs: tuple[str, ...] = msgspec.field(default=(), name="podCIDRs")
    pool: dict[str, Present] = {}
    pools: _Pools = msgspec.field(default_factory=_Pools)
    max_allocate: int = 0
    pre_allocate: int = 0
    used: dict[str, Present] = {}  # in the status


class _Cloud(_Struct):
    instance_type: str = ""


class _Spec(_Struct):
    ipam: _Ipam = msgspec.field(default_factory=_Ipam)
    health: _Addresses = msgspec.field(default_factory=_Addresses)
    ingress: _Addresses = msgspec.field(default_factory=_Addresses)
    eni: _Cloud = msgspec.field(default_factory=_Cloud)


class CiliumNode(Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Spec = msgspec.field(default_factory=_Spec)


class Supply(NamedTuple):
    """In IPs for pods."""

    reserved: int
    cidrs: tuple[str, ...] = ()  # old versions wrote one in every mode
    grows: bool = False
    ceiling: Limit | None = None
    short_at: int | None = None  # what it has, while it wants more

    def in_mode(self, mode: str, cidrs_of_node: tuple[str, ...]) -> "Supply":
        """Raises ValueError."""
        if mode in GROWING_MODES or (self.grows and mode not in (CLUSTER_POOL, KUBERNETES)):
            return self
        cidrs = {CLUSTER_POOL: self.cidrs, KUBERNETES: cidrs_of_node}.get(mode, self.cidrs or cidrs_of_node)
        count = _addresses_in(cidrs)
        limit = None if count is None else Limit(max(count - self.reserved, 0), ", ".join(cidrs))
        return Supply(self.reserved, ceiling=limit)


def _addresses_in(cidrs: tuple[str, ...], unusable: int = 2) -> int | None:
    """A range loses its first and last address, unless it has no others."""
    return addresses_in(cidrs, unusable, whole_up_to=2)


def _pools(spec: _Spec) -> tuple[int, bool]:
    """The addresses that it has, and whether every pool wants more. We cannot tell which one a pod will use."""
    pools, sizes = spec.ipam.pools, {}
    for one in pools.allocated:  # AWS's prefixes were whole before the flags said so
        unusable = 0 if spec.eni.instance_type else 2 - one.allow_first_ip - one.allow_last_ip
        sizes[one.pool] = _addresses_in(one.cidrs, unusable) or 0
    is_short = all(one.needed.ipv4_addrs > sizes.get(one.pool, 0) for one in pools.requested)
    return sum(sizes.values()), bool(pools.requested) and is_short


def supply_of(node: CiliumNode) -> Supply:
    """Raises ValueError."""
    spec, ipam, used = node.spec, node.spec.ipam, node.status.ipam.used
    reserved = 1 + bool(spec.health.ipv4) + bool(spec.ingress.ipv4)  # the first is the router's
    _addresses_in(ipam.pod_cidrs)  # so that a fault is blamed on this object

    def for_pods(addresses: int) -> int:
        return max(min(addresses, MOST) - reserved, 0)

    if (ipam.pools.requested or ipam.pools.allocated) and not used:  # multi-pool, and eni from 1.20
        held, is_short = _pools(spec)
    elif ipam.pool or ipam.pre_allocate or spec.eni.instance_type:  # eni, azure and alibabacloud
        held, is_short = len(ipam.pool), len(ipam.pool) - len(used) < max(ipam.pre_allocate, 1)
    else:  # cluster-pool, and kubernetes
        return Supply(reserved, ipam.pod_cidrs)
    ceiling = Limit(for_pods(max(ipam.max_allocate, held)), "max-allocate") if ipam.max_allocate > 0 else None
    return Supply(reserved, ipam.pod_cidrs, True, ceiling, for_pods(held) if is_short else None)


class _Settings(_Struct):
    ipam: str = CLUSTER_POOL
    cni_chaining_mode: str = ""
    cni_chaining_target: str = ""
    custom_cni_conf: str = ""


class ConfigMap(Object):
    data: _Settings = msgspec.field(default_factory=_Settings)

    @property
    def mode(self) -> str:
        data = self.data
        is_chained = data.cni_chaining_mode not in ("", "none", "portmap")  # portmap comes after Cilium
        if is_chained or data.cni_chaining_target or data.ipam == "delegated-plugin":
            return NOT_ALLOCATING
        is_plain = data.ipam in (CLUSTER_POOL, KUBERNETES, *GROWING_MODES) and data.custom_cni_conf != "true"
        return data.ipam if is_plain else UNKNOWN


class Configs:
    """Cilium may be in any namespace, where anyone may use its ConfigMap's name. kube-system wins, then the oldest."""

    def __init__(self) -> None:
        self.known: dict[str, tuple[bool, float, str]] = {}
        self._is_readable = True

    def put(self, config: ConfigMap) -> None:
        created = epoch(config.metadata.creation_timestamp)
        self.known[config.key] = config.namespace != "kube-system", created, config.mode

    def set_readable(self, is_readable: bool) -> None:
        self._is_readable = is_readable

    @property
    def mode(self) -> str:
        """A mode that was once read stands, as Cilium cannot change it on a running node."""
        return min(self.known.values())[2] if self.known else UNCONFIGURED if self._is_readable else UNKNOWN


class Stalls:
    """A pool has stalled once it has wanted more for a while, and got none."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._short: dict[str, tuple[int, float]] = {}  # by node: what it has, and since when
        self._due: dict[str, float] = {}

    def limit_of(self, name: str, supply: Supply | None, now: float) -> Limit | None:
        if supply is None or supply.short_at is None:
            self.forget(name)
            return supply.ceiling if supply else None
        self._due.pop(name, None)
        if self._short.get(name, (None,))[0] != supply.short_at:
            self._short[name] = supply.short_at, now
        if now >= (due := self._short[name][1] + self._seconds):
            return Limit(supply.short_at, "its pool has stopped growing")
        self._due[name] = due
        return supply.ceiling

    def forget(self, name: str) -> None:
        self._short.pop(name, None)
        self._due.pop(name, None)

    def pending(self) -> list[str]:
        """The nodes whose pool wants more, and has not for long."""
        return sorted(self._due)

    def due(self, now: float) -> list[str]:
        return [name for name, at in self._due.items() if at <= now]

"""Asks the sources that the config lists, and keeps the strictest answer in each node's columns."""

from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from extender.cluster.ips import azure, cilium, pod_cidr, terway
from extender.cluster.ips.events import Events
from extender.cluster.ips.limit import MOST, Limit
from extender.cluster.nodes import NO_LIMIT, Nodes
from extender.cluster.pods import Pod
from extender.config import IpConfig
from extender.kube import objects

SNAPSHOT_ANNOTATION = "scheduler-extender/ip-limit"  # stands in for the sources, which a snapshot does not hold
_SNAPSHOT = "snapshot"


class Noted(objects.Struct):
    pods: int
    source: str
    basis: str = ""


def _noted_limit(node: objects.Node) -> Limit | None:
    """Raises ValueError."""
    if (text := node.metadata.annotations.get(SNAPSHOT_ANNOTATION)) is None:
        return None
    try:
        noted = msgspec.json.decode(text, type=Noted)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"annotation {SNAPSHOT_ANNOTATION} is ignored: {error}") from None
    is_on_the_node = noted.source == "terway"
    return None if is_on_the_node else Limit(max(min(noted.pods, MOST), 0), f"{noted.source}, {noted.basis}")


class IpLimits:
    def __init__(self, config: IpConfig, nodes: Nodes, pods: Mapping[str, Pod]) -> None:
        self._config = config
        self._nodes = nodes
        self._stated: dict[str, dict[str, Limit]] = {}  # by node, then by source
        self._unread: set[str] = set()
        self.stalls = cilium.Stalls(config.stuck_after)
        self._cidrs: dict[str, tuple[str, ...]] = {}  # the nodes' own
        self.cilium: dict[str, cilium.Supply] = {}
        self.azure: dict[str, azure.Supply] = {}
        self.events = Events(config, nodes, pods, partial(self._state, "events"))

    @property
    def longest_cooldown(self) -> float:
        return self._config.cooldown or 0

    def cooldown_on(self, name: str) -> float:
        return self._config.cooldown or 0

    def count_pod(self, pod: Pod, sign: int) -> None:
        """A bound pod has come or, with a `sign` of -1, gone. One that changes does both."""
        self.events.note(pod)

    def strictest(self, name: str) -> tuple[str, Limit] | None:
        """The source, and what it says."""
        stated = (pair for pair in self._stated.get(name, {}).items() if pair[0] not in self._unread)
        return min(stated, key=lambda pair: (not pair[1].is_shortage, pair[1].pods), default=None)

    def in_force(self) -> dict[str, tuple[str, Limit]]:
        exists = self._nodes.present
        found = (
            (name, self.strictest(name)) for name in sorted(self._stated) if exists[self._nodes.row_of.get(name, 0)]
        )
        return {name: pair for name, pair in found if pair}

    def _state(self, source: str, name: str, limit: Limit | None) -> None:
        stated = self._stated.pop(name, {})
        was = stated.pop(source, None)
        if stated := stated | ({source: limit} if limit else {}):
            self._stated[name] = stated
        if was != limit:
            self._apply(name)

    def _apply(self, name: str) -> None:
        nodes, row = self._nodes, self._nodes.row_of.get(name, 0)
        if nodes.present[row]:
            _, limit = self.strictest(name) or (None, None)
            nodes.ip_shortage[row] = bool(limit and limit.is_shortage)
            nodes.ip_capacity[row] = limit.pods if limit and not limit.is_shortage else NO_LIMIT

    def set_readable(self, source: str, is_readable: bool) -> None:
        """What a source last said blocks no pod while it cannot be read."""
        if is_readable == (source in self._unread):
            self._unread ^= {source}
            for name in self._stated:
                self._apply(name)

    def set_node(self, node: objects.Node, now: float) -> list[str]:
        """Returns the faults in what it says, which is then ignored."""
        name, sources, faults = node.metadata.name, self._config.sources, []
        if self._config.reads("cilium"):
            self._cidrs[name] = node.spec.cidrs
        readers: dict[str, Callable[[], Limit | None]] = {
            "terway": partial(terway.limit_of, node, self._config),
            "pod-cidr": partial(pod_cidr.limit_of, node),
            "cilium": partial(self._by_cilium, name, now),
            "azure": partial(self._by_azure, name),
            _SNAPSHOT: partial(_noted_limit, node),
        }
        for source in (
            one for one in readers if one in sources or (one == "terway" and self._config.is_auto) or one == _SNAPSHOT
        ):
            try:
                self._state(source, name, readers[source]())
            except ValueError as error:
                self._state(source, name, None)
                faults.append(str(error))
        self._apply(name)
        return faults

    def remove_node(self, name: str) -> None:
        self._stated.pop(name, None)
        self._cidrs.pop(name, None)

    def _by_cilium(self, name: str, now: float) -> Limit | None:
        supply = self.cilium.get(name)
        return self.stalls.limit_of(name, supply and supply.with_ranges(self._cidrs.get(name, ())), now)

    def set_cilium(self, name: str, supply: cilium.Supply | None, now: float) -> None:
        self.cilium.pop(name, None)
        self.cilium |= {name: supply} if supply else {}
        self._state("cilium", name, self._by_cilium(name, now))

    def _by_azure(self, name: str) -> Limit | None:
        supply = self.azure.get(name)
        return supply.on(self._nodes.details[self._nodes.row_of.get(name, 0)].labels) if supply else None

    def set_azure(self, name: str, supply: azure.Supply | None) -> None:
        self.azure.pop(name, None)
        self.azure |= {name: supply} if supply else {}
        self._state("azure", name, self._by_azure(name))

    def advance(self, now: float) -> None:
        for name in self.stalls.due(now):
            self._state("cilium", name, self._by_cilium(name, now))
        if self._config.reads("events"):
            self.events.advance(now)

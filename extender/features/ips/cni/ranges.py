"""Whether a node's pods really get their IPs from the ranges that are written down for it."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network

from extender.state.pods.pods import Pod


class RangeUse:
    def __init__(self, cidrs: tuple[str, ...], pods: Iterable[Pod]) -> None:
        """Raises ValueError."""
        self.cidrs = cidrs
        self._networks = [ip_network(cidr, strict=False) for cidr in cidrs]
        self._pods = Counter[bool]()  # by whether their IP lies inside
        for pod in pods:
            self.count(pod, 1)

    @property
    def is_kept(self) -> bool | None:
        """None while no pod has an IP."""
        return False if self._pods[False] else True if self._pods[True] else None

    def count(self, pod: Pod, sign: int) -> None:
        if pod.needs_ip and pod.ip:
            with suppress(ValueError):
                address = ip_address(pod.ip)
                self._pods[any(address in network for network in self._networks)] += sign

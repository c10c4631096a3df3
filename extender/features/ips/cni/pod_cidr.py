"""The ranges that are written down for a node: how many IPs they give, and whether its pods really use them."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network

from extender.features.ips.limit import Limit, addresses_in
from extender.state import Pod

_UNUSABLE = 3  # host-local hands out all but the network, gateway and broadcast addresses


def limit_of(cidrs: tuple[str, ...]) -> Limit | None:
    """Raises ValueError."""
    count = addresses_in(cidrs, _UNUSABLE)
    return None if count is None else Limit(count, ", ".join(cidrs))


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

"""What a source can say of a node, and the arithmetic that sources share."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from ipaddress import ip_network
from typing import NamedTuple

MOST = 2**20  # more than any node holds; an IPv6 range would not fit a column
ANYONE = 0  # in a column of namespaces


class Limit(NamedTuple):
    pods: int
    basis: str  # for a person
    is_shortage: bool = False  # it says only that no more pods fit
    only_for: tuple[str, ...] = ()  # these namespaces, as no other's pods have borne it out
    is_disputed: bool = False  # so it is no ground for anything but refusing their pods

    def binds(self, namespace: str) -> bool:
        return not self.only_for or namespace in self.only_for


State = Callable[[str, Limit | None], None]  # by which a source says, or takes back, a node's limit


def code_of(namespaces: Collection[str]) -> int:
    """For a column that holds the one namespace on whose word something rests."""
    return hash(next(iter(namespaces))) if len(namespaces) == 1 else ANYONE


def addresses_in(cidrs: Iterable[str], unusable: int = 0, whole_up_to: int = 0) -> int | None:
    """In the scarcer family, as a pod needs one of each. Raises ValueError.

    So many of each range are `unusable`, unless it has no more addresses than `whole_up_to`.
    """
    by_family = Counter[int]()
    for network in (ip_network(cidr, strict=False) for cidr in cidrs):
        size = network.num_addresses
        by_family[network.version] += size if size <= whole_up_to else max(size - unusable, 0)
    return min(*by_family.values(), MOST) if by_family else None

"""host-local hands out the node's pod CIDR, but for the network, gateway and broadcast addresses."""

from extender.features.ips.limit import Limit, addresses_in

_UNUSABLE = 3


def limit_of(cidrs: tuple[str, ...]) -> Limit | None:
    """Raises ValueError."""
    count = addresses_in(cidrs, _UNUSABLE)
    return None if count is None else Limit(count, ", ".join(cidrs))

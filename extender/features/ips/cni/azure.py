"""Azure CNI's NodeNetworkConfig, which has its node's name."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from extender.features.ips.limit import MOST, Limit, addresses_in
from extender.kube.objects import Object, Struct

_SUBNET_FULL = "NCUpdateSubnetFullError"
_WINDOWS_RESERVE = 3  # the network, gateway and broadcast addresses, which on Linux go to pods too


class _Assignment(Struct):
    ip: str = ""


class _Container(Struct):
    assignment_mode: str = "dynamic"
    type: str = "vnet"
    primary_ip: str = msgspec.field(default="", name="primaryIP")
    ip_assignments: tuple[_Assignment, ...] = ()
    status: str = ""


class _Scaler(Struct):
    max_ip_count: int = msgspec.field(default=0, name="maxIPCount")


class _Status(Struct):
    scaler: _Scaler = msgspec.field(default_factory=_Scaler)
    network_containers: tuple[_Container, ...] = ()


class _Spec(Struct):
    ips_not_in_use: tuple[str, ...] = ()  # on their way back to the subnet


class NodeNetworkConfig(Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Supply(NamedTuple):
    limit: Limit
    is_static: bool = False

    def on(self, labels: Mapping[str, str]) -> Limit:
        reserve = _WINDOWS_RESERVE * (self.is_static and labels.get("kubernetes.io/os") == "windows")
        return self.limit._replace(pods=max(self.limit.pods - reserve, 0))


def supply_of(config: NodeNetworkConfig) -> Supply | None:
    """Raises ValueError."""
    containers, ceiling = config.status.network_containers, config.status.scaler.max_ip_count
    if static := [one for one in containers if one.assignment_mode == "static"]:
        blocks = [block.ip for one in static if one.type == "vnetblock" for block in one.ip_assignments]
        count = addresses_in([*(one.primary_ip for one in static), *blocks]) or 0
        return Supply(Limit(count, f"its {static[0].type} ranges"), is_static=True)
    if any(one.status == _SUBNET_FULL for one in containers):
        held = sum(len(one.ip_assignments) for one in containers) - len(config.spec.ips_not_in_use)
        return Supply(Limit(held, "its subnet is full"))
    return Supply(Limit(min(ceiling, MOST), "maxIPCount")) if ceiling > 0 else None

"""A node whose neighbours have run out of IPs takes no more pods than it had. It is a guess, so it gives way."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes
from extender.features.ips.columns import NodeIps
from extender.features.ips.limit import ANYONE, code_of
from extender.features.ips.limits import IpLimits
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.reservations.claims import LIKELY

EMPTY_SUBNET = verdict(Severity.SOFT, "ip", "node(s) were in a subnet that seems to have run out")


class SubnetCanGrow(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = True
    verdicts: ClassVar[tuple[Verdict, ...]] = (EMPTY_SUBNET,)

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        return cls() if view.cluster[IpLimits].events.subnets.has_an_empty_one and view.pod.needs_ip else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        ips = view.cluster[NodeIps]
        is_full = ips.in_empty_subnet & (ips.used + view.claimed.ips[:, LIKELY] >= ips.held)
        is_full &= (ips.held_for == ANYONE) | (ips.held_for == code_of([view.pod.namespace]))
        np.maximum(verdicts, is_full[view.rows] * np.uint8(EMPTY_SUBNET.code), out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail(f"held to {view.cluster[NodeIps].held[row]} pods", "give the node's subnet more IPs")

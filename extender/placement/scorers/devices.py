"""GPUs and the like are packed, so that large pods still fit, and pods that need none keep off their nodes."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.jit import Floats, Ints
from extender.placement.view import View


class StrandedDevices(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "devices"
    follows_claims: ClassVar[bool] = True

    wanted: tuple[tuple[str, int], ...]

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        nodes = view.cluster.nodes
        if not nodes.has_had_devices:
            return None
        return cls(
            tuple([(name, amount) for name, amount in view.pod.demand.extended.items() if nodes.is_device(name)])
        )

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        """What the pod would leave of each device, in pods like it."""
        nodes = view.cluster.nodes
        costs[:] = 0 if self.wanted else nodes.has_devices.take(rows)
        for device, amount in self.wanted:
            free = (nodes.allocatable[device] - nodes.requested[device] - view.claimed.extended[device]).take(rows)
            # kube-scheduler has found that the pod fits, so where it seems not to, a claim went elsewhere.
            costs += np.maximum(free / amount - 1, 0)

"""GPUs and the like are packed, so that large pods still fit, and pods that need none keep off their nodes."""

from typing import Self

import numpy as np

from extender.base.jit import Floats, Ints
from extender.scheduling.context import SchedulingContext
from extender.scheduling.load_shares import shares_in_use
from extender.scheduling.plugin import Scorer

_PLENTY = 64  # a device with room for more pods than this is not scarce, and load decides
_OVERLOADED_FROM = 0.85  # of CPU or memory: such a node is no better than one with devices
_FULL_FROM = 0.925  # pods that share out a node with its devices come close to this


class StrandedDevices(Scorer, frozen=True):
    name = "devices"
    shuns = True

    wanted: tuple[tuple[str, int], ...]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        nodes = context.cluster.nodes
        if not nodes.has_had_devices:
            return None
        asked = context.pod.resources.extended.items()
        return cls(tuple([(name, amount) for name, amount in asked if nodes.is_device(name)]))

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        nodes, usage = context.cluster.nodes, context.cluster.usage
        is_fresh = usage.read_at.take(rows) > usage.fresh_after(context.now)
        fullest = is_fresh * shares_in_use(context, rows).max(axis=0)
        if not self.wanted:
            costs[:] = nodes.has_devices.take(rows) | (fullest > _OVERLOADED_FROM)
            return
        costs[:] = 0
        for device, amount in self.wanted:
            free = (nodes.allocatable[device] - nodes.requested[device] - context.reserved.extended[device]).take(rows)
            left = free / amount - 1  # in pods like this one
            costs += np.where((left < 0) | (fullest > _FULL_FROM), _PLENTY + 1, np.minimum(left, _PLENTY))

"""ImageLocality: the bytes that need no pull. An image that few nodes hold counts for less, or they would get all."""

from typing import Self

import numpy as np

from extender.base.jit import FloatCube, Floats, FloatTable, Ints, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.scheduling.load_shares import shares_in_use
from extender.scheduling.plugin import ScorePlugin, Scorer
from extender.state import LIKELY, Load

_LEAST_BYTES, _MOST_BYTES_A_CONTAINER = 23 * 2**20, 1000 * 2**20


class ImageLocality(ScorePlugin, frozen=True):
    name = "images"
    plugin = "ImageLocality"

    held: list[str]  # by some node
    containers: int

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        known = context.cluster.nodes.images.rows
        images = context.pod.spec.images if known else []
        held = [name for name in images if name in known]
        return cls(held, len(images)) if held else None

    def normalized(self, context: SchedulingContext, rows: Ints) -> Ints:
        nodes, most = context.cluster.nodes, _MOST_BYTES_A_CONTAINER * self.containers
        sizes, count = np.zeros(nodes.capacity, np.int64), np.count_nonzero(nodes.present)
        for name in self.held:
            holders = np.asarray(nodes.images.rows[name], np.int64)
            _add(holders, int(nodes.images.sizes[name] * (len(holders) / count)), sizes)
        return _scaled(rows, sizes, most)


class Crowding(Scorer, frozen=True):
    """kube-scheduler's resource scores keep a small image from drawing a whole burst. This does so in their place."""

    name = "crowding"
    is_summed = True

    images: ImageLocality

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        images = ImageLocality.prepare(context)
        return None if images is None else cls(images)

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        self.images.score(context, rows, costs)
        np.subtract(costs.max(), costs, out=costs)  # each node's lead, which is all that it can lose
        if costs.any():
            nodes, reserved = context.cluster.nodes, context.reserved.load
            in_use = shares_in_use(context, rows)
            _limit_to_gap(rows, in_use, context.load, nodes.assumed_load, reserved, nodes.size, costs)


@kernel
def _limit_to_gap(
    rows: Ints, in_use: FloatTable, own: Load, assumed: FloatTable, reserved: FloatCube, size: FloatTable, leads: Floats
) -> None:
    """A point for each percent by which a node is fuller than the emptiest, in load and requests, before the pod."""
    load, requests = np.zeros(len(rows)), np.zeros(len(rows))
    for index in range(len(rows)):
        row = unsigned(rows[index])
        for resource in range(2):
            load[index] = max(load[index], in_use[resource, index] - own[resource] / max(size[row, resource], 1))
            requested = assumed[row, resource] + reserved[row, LIKELY, resource]
            requests[index] = max(requests[index], requested / max(size[row, resource], 1))
    least_load, least_requests = load.min(), requests.min()
    for index in range(len(rows)):
        leads[index] = min(leads[index], int(100 * min(load[index] - least_load, requests[index] - least_requests)))


@kernel
def _add(holders: Ints, size: int, sizes: Ints) -> None:
    for row in holders:
        sizes[unsigned(row)] += size


@kernel
def _scaled(rows: Ints, sizes: Ints, most: int) -> Ints:
    scores = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        size = min(max(sizes[unsigned(rows[index])], _LEAST_BYTES), most)
        scores[index] = int(100 * (size - _LEAST_BYTES) / (most - _LEAST_BYTES))
    return scores

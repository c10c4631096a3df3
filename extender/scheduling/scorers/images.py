"""ImageLocality: the bytes that need no pull. An image that few nodes hold counts for less, or they would get all."""

from typing import Self

import numpy as np

from extender.base.jit import Ints, kernel, unsigned
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import ScorePlugin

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

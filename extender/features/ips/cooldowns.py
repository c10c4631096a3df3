"""IPs that their CNI holds back for a while after the pod is gone."""

import heapq

import numpy as np

from extender.state.nodes.rows import Rows


class Cooldowns:
    def __init__(self, rows: Rows) -> None:
        self._ends: list[tuple[float, int]] = []  # a heap
        self.ips = np.zeros(rows.capacity, np.int64)
        rows.released.subscribe(self._forget)  # first, as it reads the column that `keep` clears
        rows.keep(self)

    def start(self, row: int, now: float, seconds: float) -> None:
        if seconds:
            self.ips[row] += 1
            heapq.heappush(self._ends, (now + seconds, row))

    def advance(self, now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            self.ips[heapq.heappop(self._ends)[1]] -= 1

    def _forget(self, row: int) -> None:
        if self.ips[row]:
            self._ends = sorted(one for one in self._ends if one[1] != row)

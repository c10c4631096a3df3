"""IPs that their CNI holds back for a while after the pod is gone."""

from collections import deque

import numpy as np

from extender.cluster.rows import Rows


class Cooldowns:
    def __init__(self, rows: Rows, seconds: float) -> None:
        self._seconds = seconds
        self._ends: deque[tuple[float, int]] = deque()
        self.ips = np.zeros(rows.capacity, np.int64)
        rows.released.subscribe(self._forget)  # first, as it reads the column that `keep` clears
        rows.keep(self)

    def start(self, row: int, now: float) -> None:
        if self._seconds:
            self.ips[row] += 1
            self._ends.append((now + self._seconds, row))

    def advance(self, now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            self.ips[self._ends.popleft()[1]] -= 1

    def _forget(self, row: int) -> None:
        if self.ips[row]:
            self._ends = deque(one for one in self._ends if one[1] != row)

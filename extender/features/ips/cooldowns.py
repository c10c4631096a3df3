"""IPs that their CNI holds back for a while after the pod is gone."""

import heapq

import numpy as np

from extender.features.ips.limits import IpLimits
from extender.state import Cluster, Pod


class Cooldowns:
    def __init__(self, cluster: Cluster) -> None:
        self._limits, rows = cluster[IpLimits], cluster.rows
        self._ends: list[tuple[float, int]] = []  # a heap
        self.ips = np.zeros(rows.capacity, np.int64)
        rows.released.subscribe(self._forget)  # first, as it reads the column that `keep` clears
        rows.keep(self)
        cluster.departed.subscribe(self._start)
        cluster.advanced.subscribe(self._advance)

    def _start(self, pod: Pod, now: float) -> None:
        """A pod may have its IP long before its status shows it, so only one that failed is taken to have had none."""
        had_ip = pod.needs_ip and (pod.has_ip or not (pod.failed or pod.uid in self._limits.events.failures))
        if had_ip and (seconds := self._limits.cooldown_on(pod.node)):
            self.ips[pod.row] += 1
            heapq.heappush(self._ends, (now + seconds, pod.row))

    def _advance(self, now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            self.ips[heapq.heappop(self._ends)[1]] -= 1

    def _forget(self, row: int) -> None:
        if self.ips[row]:
            self._ends = sorted(one for one in self._ends if one[1] != row)

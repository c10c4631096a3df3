"""Takes Batch pods out of the nodes' readings, so that no service is refused or moved for their load.

A Batch pod may swing between nothing and its limit faster than pods are measured. So the rest is taken to be what the
services and the system used when they were, but no less than the reading leaves with every Batch pod at its limit.
Without pod metrics, Batch pods are taken to use what they request.
"""

from collections import deque

import numpy as np

from extender.base.jit import Floats, FloatTable, Ints
from extender.state.nodes.rows import Rows
from extender.state.pods.pods import Pod


def most_of(pod: Pod) -> Floats:
    stated = pod.resources
    return np.maximum(stated.assumed, (stated.limits.get("cpu", 0), stated.limits.get("memory", 0)))


class BatchLoad:
    def __init__(self, rows: Rows, horizon: float) -> None:
        self._horizon = horizon
        self._departures: deque[tuple[float, int, Floats]] = deque()
        self._measured_at = 0.0
        self._requests = np.zeros((rows.capacity, 2))
        self._limits = np.zeros((rows.capacity, 2))
        self._beyond = np.zeros((rows.capacity, 2))  # what those that state no limit have used above their requests
        self._services = np.zeros((rows.capacity, 2))  # as last measured
        self._unexplained = np.zeros((rows.capacity, 2))  # by any pod, when they were last measured
        self._read_from = np.zeros(rows.capacity)  # the start of the latest reading
        self.system = np.zeros((rows.capacity, 2))
        rows.keep(self)

    def count(self, pod: Pod, sign: int) -> None:
        if pod.is_batch:
            self._limits[pod.row] += sign * most_of(pod)
            self._requests[pod.row] += np.multiply(pod.resources.batch, sign)

    def depart(self, pod: Pod, used: Floats, now: float) -> None:
        """A service's departure too."""
        if pod.is_batch:
            self._departures.append((now, pod.row, np.maximum(most_of(pod), used)))
        else:
            self._services[pod.row] = np.maximum(self._services[pod.row] - used, 0)
        while self._departures and self._departures[0][0] < now - self._horizon:
            self._departures.popleft()

    def departed(self) -> FloatTable:
        """The most that pods which have gone add to the latest reading."""
        gone = np.zeros_like(self._limits)
        if self._departures:
            at, rows, most = map(np.array, zip(*self._departures, strict=True))
            np.add.at(gone, rows, most * (at > self._read_from[rows])[:, None])
        return gone

    def measure(
        self, whole: FloatTable, services: FloatTable, batch: FloatTable, beyond: FloatTable, now: float
    ) -> None:
        """After a poll of the pods. Its readings are not quite those of the nodes, so the system takes two to grow."""
        self._measured_at = now
        unexplained = np.maximum(whole - services - batch - self.departed(), 0)
        self.system[:] = np.minimum(unexplained, self._unexplained)
        self._unexplained[:], self._services[:], self._beyond[:] = unexplained, services, beyond

    def taken_out(self, rows: Ints, starts: Floats, loads: FloatTable) -> FloatTable:
        self._read_from[rows] = starts
        if starts.max(initial=0) > self._measured_at + self._horizon:
            return np.asarray(np.maximum(loads - self._requests[rows], 0))
        least = loads - self._limits[rows] - self._beyond[rows] - self.departed()[rows]
        return np.asarray(np.clip(self._services[rows] + self.system[rows], least, loads))

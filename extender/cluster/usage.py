"""Nodes' measured load over a window, and estimates for the pods that it does not cover yet."""

import math

import numpy as np

from extender.cluster.columns import grow_columns
from extender.cluster.pods import Pod
from extender.config import MAX_SAMPLES, LoadConfig
from extender.jit import Floats, Ints, kernel

_START, _END, _CPU, _MEMORY = range(4)  # the fields of a sample; an end of 0 marks an empty place


@kernel
def _uncovered_share(samples: Floats, row: int, since: float) -> float:
    """How much of a node's window passed before a pod began to run."""
    missed, count = 0.0, 0
    for place in range(samples.shape[1]):
        start, end = samples[row, place, _START], samples[row, place, _END]
        if end > 0:
            count += 1
            if since >= end:
                missed += 1.0
            elif since > start:
                missed += (since - start) / (end - start)
    return missed / count if count else 1.0


@kernel
def _fade(samples: Floats, rows: Ints, since: Floats, estimates: Floats, shares: Floats, total: Floats) -> None:
    total[:] = 0.0
    for slot in range(len(rows)):
        if shares[slot] > 0:
            shares[slot] = _uncovered_share(samples, rows[slot], since[slot])
            for resource in range(2):
                total[rows[slot], resource] += shares[slot] * estimates[slot, resource]


class _Estimates:
    """One slot for each bound pod."""

    def __init__(self) -> None:
        self.free: list[int] = []
        self.rows = np.zeros(0, np.int64)
        self.since = np.zeros(0)
        self.amounts = np.zeros((0, 2))
        self.shares = np.zeros(0)

    def take_slot(self) -> int:
        if not self.free:
            old, new = len(self.rows), len(self.rows) * 5 // 4 + 64
            grow_columns(self, new)
            self.free += range(new - 1, old - 1, -1)
        return self.free.pop()


class Usage:
    def __init__(self, config: LoadConfig, rows: int) -> None:
        self._config = config
        self._estimates = _Estimates()
        # Koordinator aggregates on the node, so its latest reading is the whole window.
        wanted = 1 if config.source == "koordinator" else math.ceil(config.window / config.poll_interval)
        self._samples = np.zeros((rows, min(wanted, MAX_SAMPLES), 4))
        self.expiry = config.expiry
        self.read_at = np.zeros(rows)
        self.latest = np.zeros((rows, 2))
        self.measured = np.zeros((rows, 2))
        self.unreported = np.zeros((rows, 2))

    def fresh_after(self, now: float) -> float:
        """A reading counts if `read_at` is later than this."""
        return max(now - self.expiry, 0.0)

    def covered_from(self, row: int) -> float:
        """When the oldest reading in the node's window began."""
        samples = self._samples[row]
        return float(samples[samples[:, _END] > 0, _START].min(initial=math.inf))

    def record(self, rows: Ints, starts: Floats, ends: Floats, loads: Floats) -> None:
        """Take in readings, each over its own span of time. Call `fade` after the last batch."""
        news = (ends > self.read_at[rows]) & (np.isfinite(loads) & (loads >= 0)).all(axis=1)
        rows, ends = rows[news], ends[news]
        samples = self._samples[rows]
        oldest = samples[:, :, _END].argmin(axis=1)
        samples[np.arange(len(rows)), oldest] = np.column_stack((starts[news], ends, loads[news]))
        samples[samples[:, :, _END] <= (ends - self._config.window)[:, None]] = 0
        self._samples[rows] = samples
        self.read_at[rows], self.latest[rows] = ends, loads[news]
        counts, values = (samples[:, :, _END] > 0).sum(axis=1), samples[:, :, _CPU:]
        if self._config.aggregation == "avg":
            self.measured[rows] = values.sum(axis=1) / counts[:, None]
        else:  # by nearest rank; empty places hold zeros, and so sort first
            ranks = -(-counts * int(self._config.aggregation[1:]) // 100)
            places = values.shape[1] - counts + ranks - 1
            self.measured[rows] = np.sort(values, axis=1)[np.arange(len(rows)), places]

    def fade(self) -> None:
        """Lower each pod's estimate by the share of the window that now covers it."""
        pods = self._estimates
        _fade(self._samples, pods.rows, pods.since, pods.amounts, pods.shares, self.unreported)

    def forget(self, row: int) -> None:
        self._samples[row] = self.read_at[row] = self.latest[row] = self.measured[row] = 0

    def add(self, pod: Pod) -> None:
        pods = self._estimates
        slot = pod.usage_slot = pods.take_slot()
        pods.rows[slot], pods.since[slot] = pod.row, pod.running_since
        pods.amounts[slot] = pod.demand.estimate
        share = pods.shares[slot] = _uncovered_share(self._samples, pod.row, pod.running_since)
        self._count(pod, share)

    def remove(self, pod: Pod) -> None:
        pods = self._estimates
        self._count(pod, -float(pods.shares[pod.usage_slot]))
        pods.shares[pod.usage_slot] = 0
        pods.free.append(pod.usage_slot)

    def _count(self, pod: Pod, share: float) -> None:
        if share:
            self.unreported[pod.row, 0] += share * pod.demand.estimate[0]
            self.unreported[pod.row, 1] += share * pod.demand.estimate[1]

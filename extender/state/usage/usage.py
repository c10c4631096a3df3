"""Nodes' load over a window of readings, corrected for the pods that have come or gone within it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.base.jit import FloatCube, Floats, FloatTable, Ints, Mask, kernel
from extender.state.config import UsageConfig
from extender.state.nodes.columns import Slots
from extender.state.nodes.rows import Rows
from extender.state.pods.pods import Pod
from extender.state.pods.resources import Load
from extender.state.usage.batch import BatchLoad, most_of
from extender.state.usage.estimates import doubt_about

_START, _END, _CPU, _MEMORY = range(4)  # the fields of a sample; an end of 0 marks an empty place
_IN_WINDOW, _IN_LATEST = range(2)
UsageColumns = tuple[float, Floats, FloatTable, FloatTable]


@kernel
def _share_before(samples: FloatCube, row: int, moment: float) -> float:
    """How much of a node's window had passed by that moment."""
    passed, count = 0.0, 0
    for place in range(samples.shape[1]):
        start, end = samples[row, place, _START], samples[row, place, _END]
        if end > 0:
            count += 1
            if moment >= end:
                passed += 1.0
            elif moment > start:
                passed += (moment - start) / (end - start)
    return passed / count if count else 1.0


@kernel
def _fade(
    samples: FloatCube, rows: Ints, since: Floats, estimates: FloatTable, shares: Floats, total: FloatTable
) -> None:
    total[:] = 0.0
    for slot in range(len(rows)):
        if shares[slot] > 0:
            shares[slot] = _share_before(samples, rows[slot], since[slot])
            for column in range(total.shape[1]):
                total[rows[slot], column] += shares[slot] * estimates[slot, column]


@kernel
def _arrive(
    samples: FloatCube, row: int, slot: int, since: float, load: Load, shares: Floats, total: FloatTable
) -> None:
    shares[slot] = _share_before(samples, row, since)
    for resource in range(2):
        total[row, resource] += shares[slot] * load[resource]


@kernel
def _discount(
    samples: FloatCube, read_at: Floats, slots: Ints, rows: Ints, spans: FloatTable, loads: FloatTable, gone: FloatCube
) -> None:
    for slot in slots:
        row, since, until = rows[slot], spans[slot, _START], spans[slot, _END]
        share = _share_before(samples, row, until) - _share_before(samples, row, since)
        for resource in range(2):
            gone[row, _IN_WINDOW, resource] += share * loads[slot, resource]
            gone[row, _IN_LATEST, resource] += (since < read_at[row] <= until) * loads[slot, resource]


class NoReadings(NamedTuple):
    why: str
    status: int = 0  # of the API server's refusal


class OfServices(NamedTuple):
    """Sums by row."""

    unmeasured: FloatTable  # the requests of those with no reading
    above_requests: FloatTable  # what the others use beyond theirs


class _Departures:
    """One slot for each measured pod that has left within the window."""

    def __init__(self) -> None:
        self.slots = Slots(self)
        self.rows = np.zeros(0, np.int64)
        self.spans = np.zeros((0, 2))  # when it ran; an end of 0 marks a free slot
        self.loads = np.zeros((0, 2))

    def drop(self, which: Mask) -> None:
        for slot in np.flatnonzero(which & (self.spans[:, _END] > 0)).tolist():
            self.slots.free(slot)
        self.spans[which] = 0


class _PodSlots:
    """One slot for each bound pod."""

    def __init__(self) -> None:
        self.slots = Slots(self)
        self.rows = np.zeros(0, np.int64)
        self.since = np.zeros(0)
        self.estimates = np.zeros((0, 2))
        self.doubts = np.zeros((0, 3))
        self.shares = np.zeros(0)  # of the estimate, that the node's readings do not cover
        self.used = np.zeros((0, 2), np.float32)  # as last measured
        self.measured_at = np.zeros(0)
        self.is_service = np.zeros(0, np.bool_)  # these three are kept only while Batch pods are followed
        self.is_batch = np.zeros(0, np.bool_)
        self.stated = np.zeros((0, 2), np.float32)  # a service's requests, and the most that a Batch pod should use


class Usage:
    def __init__(self, config: UsageConfig, rows: Rows) -> None:
        self._config = config
        self._pods = _PodSlots()
        self._departed = _Departures()
        self.source: str | None = None  # of the latest readings
        self.lacking: dict[str, NoReadings] = {}  # by the sources that the latest poll asked in vain
        self._samples = np.zeros((rows.capacity, config.readings_kept, 4))
        self.expiry = config.expiry
        self.read_at = np.zeros(rows.capacity)
        self.batch: BatchLoad | None = None
        self.counts_batch = True  # otherwise, only `whole` includes Batch pods
        self.whole = np.zeros((rows.capacity, 2))  # the latest reading
        self.latest = np.zeros((rows.capacity, 2))
        self.measured = np.zeros((rows.capacity, 2))  # over the window, less what departed pods used
        self.unreported = np.zeros((rows.capacity, 2))  # estimates for the pods that the window does not cover
        self.doubt = np.zeros((rows.capacity, 3))  # about those of them with no history
        self._aggregate = np.zeros((rows.capacity, 2))
        self._gone = np.zeros((rows.capacity, 2, 2))  # what departed pods add to the window, and to its latest reading
        self._horizon = config.window + config.expiry  # no window that counts reaches further back
        rows.keep(self)
        rows.released.subscribe(self.forget)

    def follow_batch_pods(self, rows: Rows) -> None:
        """Call it before any pod is added."""
        self.batch = BatchLoad(rows, self._horizon)

    def fresh_after(self, now: float) -> float:
        """A reading counts if `read_at` is later than this."""
        return max(now - self.expiry, 0.0)

    def fresh(self, now: float) -> Mask:
        """The nodes whose reading counts."""
        return self.read_at > self.fresh_after(now)

    def has_readings(self, now: float) -> bool:
        return bool(self.read_at.max() > self.fresh_after(now))

    def columns(self, now: float) -> UsageColumns:
        """For a kernel."""
        return self.fresh_after(now), self.read_at, self.measured, self.unreported

    def covered_from(self, row: int) -> float:
        """When the oldest reading in the node's window began."""
        samples = self._samples[row]
        return float(samples[samples[:, _END] > 0, _START].min(initial=math.inf))

    def record(self, rows: Ints, starts: Floats, ends: Floats, loads: FloatTable) -> None:
        """Take in readings, each over its own span of time. Call `fade` after the last batch."""
        news = (ends > self.read_at[rows]) & (np.isfinite(loads) & (loads >= 0)).all(axis=1)
        rows, starts, ends, loads = rows[news], starts[news], ends[news], loads[news]
        self.whole[rows] = loads
        if self.batch and not self.counts_batch:
            loads = self.batch.taken_out(rows, starts, loads)
        samples = self._samples[rows]
        if self.source == "koordinator":  # it aggregates on the node, so its latest reading is the whole window
            samples[:] = 0
        oldest = samples[:, :, _END].argmin(axis=1)
        samples[np.arange(len(rows)), oldest] = np.column_stack((starts, ends, loads))
        samples[samples[:, :, _END] <= (ends - self._config.window)[:, None]] = 0
        self._samples[rows] = samples
        self.read_at[rows], self.latest[rows] = ends, loads
        counts, values = (samples[:, :, _END] > 0).sum(axis=1), samples[:, :, _CPU:]
        if self._config.aggregation == "avg":
            aggregate = values.sum(axis=1) / counts[:, None]
        else:  # by nearest rank; empty places hold zeros, and so sort first
            ranks = -(-counts * int(self._config.aggregation[1:]) // 100)
            aggregate = np.sort(values, axis=1)[np.arange(len(rows)), values.shape[1] - counts + ranks - 1]
        self.measured[rows] = self._aggregate[rows] = aggregate

    def record_pods(self, slots: Ints | int, loads: FloatTable | Load, now: float) -> None:
        """What bound pods use, by their `usage_slot`."""
        self._pods.used[slots], self._pods.measured_at[slots] = loads, now

    def _by_row(self, which: Mask, amounts: NDArray[np.floating]) -> FloatTable:
        rows = self._pods.rows[which]
        return np.column_stack([np.bincount(rows, one, len(self.read_at)) for one in amounts[which].T])

    def _are_measured(self, now: float) -> Mask:
        return self._pods.measured_at > max(now - self._horizon, 0)

    def finish_pods(self, now: float) -> None:
        """Call after the last `record_pods` of a poll."""
        if self.batch and (is_measured := self._are_measured(now)).any():
            pods = self._pods
            services = self._by_row(pods.is_service & is_measured, pods.used)
            batch = np.where(is_measured[:, None], pods.used, pods.stated)
            beyond = self._by_row(pods.is_batch, np.maximum(batch - pods.stated, 0))
            self.batch.measure(self.whole, services, self._by_row(pods.is_batch, batch), beyond, now)

    def of_services(self, now: float) -> OfServices:
        pods, is_measured = self._pods, self._are_measured(now)
        above = self._by_row(pods.is_service & is_measured, np.maximum(pods.used - pods.stated, 0))
        return OfServices(self._by_row(pods.is_service & ~is_measured, pods.stated), above)

    def of_pod(self, pod: Pod, now: float) -> Load | None:
        """As last measured, if that was lately."""
        cpu, memory = self._pods.used[pod.usage_slot].tolist()
        return (cpu, memory) if self._pods.measured_at[pod.usage_slot] > max(now - self._horizon, 0) else None

    def fade(self, now: float) -> None:
        """Weigh each new or departed pod by the share of the window that now covers it."""
        pods = self._pods
        _fade(self._samples, pods.rows, pods.since, pods.estimates, pods.shares, self.unreported)
        _fade(self._samples, pods.rows, pods.since, pods.doubts, pods.shares, self.doubt)
        self._departed.drop(self._departed.spans[:, _END] <= now - self._horizon)
        self._gone[:] = 0
        self._discount(np.flatnonzero(self._departed.spans[:, _END]), slice(None))

    def forget(self, row: int) -> None:
        """The node is gone, and one that takes its name is another machine."""
        self._samples[row] = self.read_at[row] = self.latest[row] = self.measured[row] = self._aggregate[row] = 0
        self._gone[row] = self.whole[row] = 0
        self._departed.drop(self._departed.rows == row)

    def add(self, pod: Pod, estimate: Load, earlier: Pod | None) -> None:
        """`earlier` is the bound record that this one replaces."""
        pods = self._pods
        if earlier:
            self._uncount(earlier)
        slot = pod.usage_slot = earlier.usage_slot if earlier else pods.slots.take()
        pods.rows[slot], pods.since[slot], pods.estimates[slot] = pod.row, pod.running_since, estimate
        _arrive(self._samples, pod.row, slot, pod.running_since, estimate, pods.shares, self.unreported)
        pods.doubts[slot] = doubt_about(pod, estimate)
        self.doubt[pod.row] += pods.shares[slot] * pods.doubts[slot]
        if self.batch:
            pods.is_service[slot], pods.is_batch[slot] = not pod.is_batch, pod.is_batch
            pods.stated[slot] = most_of(pod) if pod.is_batch else pod.resources.assumed
            self.batch.count(pod, 1)

    def remove(self, pod: Pod, now: float) -> None:
        """Only a measured load is taken out of the window: an estimate could make a hot node look idle."""
        pods, slot = self._pods, pod.usage_slot
        self._uncount(pod)
        is_measured = pods.measured_at[slot] > now - self._horizon
        if self.batch:
            self.batch.depart(pod, pods.used[slot] * is_measured, now)
        if is_measured and not pods.is_batch[slot]:
            departed, place = self._departed, self._departed.slots.take()
            departed.rows[place], departed.spans[place] = pod.row, (pod.running_since, now)
            departed.loads[place] = pods.used[slot]
            self._discount(np.array([place]), pod.row)
        pods.measured_at[slot] = pods.is_service[slot] = pods.is_batch[slot] = 0
        pods.slots.free(slot)

    def _uncount(self, pod: Pod) -> None:
        pods, slot = self._pods, pod.usage_slot
        if self.batch:
            self.batch.count(pod, -1)
        if share := pods.shares[slot]:
            self.unreported[pod.row] -= share * pods.estimates[slot]
            self.doubt[pod.row] -= share * pods.doubts[slot]
            pods.shares[slot] = 0

    def _discount(self, places: Ints, rows: int | slice) -> None:
        departed = self._departed
        _discount(self._samples, self.read_at, places, departed.rows, departed.spans, departed.loads, self._gone)
        # A pod that left in a spike used far less before it, so the latest reading bounds what is taken out.
        least = self.latest[rows] - self._gone[rows, _IN_LATEST] - self.unreported[rows]
        aggregate = self._aggregate[rows]
        self.measured[rows] = np.maximum(aggregate - self._gone[rows, _IN_WINDOW], np.clip(least, 0, aggregate))

"""What a container has used, in a fixed amount of space, and the requests that follow from it.

History ages only while the container is measured, so a workload that rests at zero replicas forgets nothing.
"""

import math
from typing import Annotated, Self

import msgspec
import numpy as np

from extender.base.jit import Floats
from extender.state import Load

DAY = 86400
DAYS_KEPT = 8
_HALF_LIFE = DAY
_PERCENTILE = 0.95
_CPU_MARGIN, _MEMORY_MARGIN = 1.115, 1.2  # tuned beside VPA, in bench/recommend.py
_BUSY_SECONDS = 1800  # over which the busiest replica's CPU is smoothed
_SHARE_OF_BUSY = 0.5  # the percentile misses a nightly batch, a weekly peak, and one leader among many replicas
_OOM_RISE, _LEAST_OOM_RISE = 1.2, 100 * 2**20
_LONGEST_LEAP = 2 * 2**30  # from the peak to the limit, unseen; beyond it, the node ran out and not the container
_LEAST_CPU, _LEAST_MEMORY = 10, 32 * 2**20
_EDGES = 5 * 1.05 ** np.arange(241)  # in millicores, up to 600 cores
_BUCKETS = len(_EDGES) - 1
_Amount = Annotated[float, msgspec.Meta(ge=0, le=2**60)]
_Daily = Annotated[list[_Amount], msgspec.Meta(min_length=1, max_length=DAYS_KEPT)]


class Checkpoint(msgspec.Struct, rename="camel"):
    """A history as it is stored, in under a kilobyte."""

    at: _Amount
    seconds: _Amount
    first_bucket: Annotated[int, msgspec.Meta(ge=0, lt=_BUCKETS)]
    weights: bytes  # 16 bits each, as shares of the greatest
    greatest: Annotated[float, msgspec.Meta(ge=0, le=1e30)]
    peaks: _Daily
    busy: _Amount
    busy_peaks: _Daily
    oom_at: _Amount
    after_oom: _Amount


class History:
    __slots__ = "after_oom", "at", "busy", "busy_peaks", "oom_at", "peaks", "seconds", "weights"

    def __init__(self) -> None:
        self.at = 0.0  # when it was last measured
        self.seconds = 0.0  # for how long in all
        self.weights = np.zeros(_BUCKETS, np.float32)  # for each bucket of CPU, the replica-seconds in it
        self.peaks = [0.0]  # of memory, for each day of `seconds`
        self.busy, self.busy_peaks = 0.0, [0.0]  # the CPU of the busiest replica, and likewise its peaks
        self.oom_at = self.after_oom = 0.0

    def record(self, at: float, seconds: float, cpu: Floats, memory: float) -> None:
        """Each replica's CPU, and the greatest memory among them. They stand for so many seconds."""
        if (self.seconds + seconds) // DAY > self.seconds // DAY:
            self.peaks, self.busy_peaks = ([*one, 0.0][-DAYS_KEPT:] for one in (self.peaks, self.busy_peaks))
        self.busy += (float(cpu.max(initial=0)) - self.busy) * (1 - math.exp(-seconds / _BUSY_SECONDS))
        self.busy_peaks[-1] = max(self.busy_peaks[-1], round(self.busy))
        self.at, self.seconds, self.peaks[-1] = at, self.seconds + seconds, max(self.peaks[-1], memory)
        self.weights *= 0.5 ** (seconds / _HALF_LIFE)
        self.weights += seconds * np.bincount(np.searchsorted(_EDGES[1:-1], cpu), minlength=_BUCKETS)

    def record_oom(self, at: float, request: float, limit: float) -> None:
        """It needed more than it was allowed, although no reading may show that."""
        if at > self.oom_at:
            peak = max(self.peaks)
            reached = max(request, peak, limit * (limit <= max(2 * peak, peak + _LONGEST_LEAP)))
            earlier = self.after_oom * (at < self.oom_at + DAYS_KEPT * DAY)
            self.oom_at, self.after_oom = at, max(earlier, reached * _OOM_RISE, reached + _LEAST_OOM_RISE)

    @property
    def remembers_oom(self) -> bool:
        return self.after_oom > 0 and self.at < self.oom_at + DAYS_KEPT * DAY

    def use(self) -> Load:
        """The percentile of CPU, and the peak of memory."""
        below = np.concatenate(([0], self.weights.cumsum(dtype=np.float64)))
        return float(np.interp(_PERCENTILE * below[-1], below, _EDGES)) if below[-1] else 0, max(self.peaks)

    def target(self) -> Load:
        cpu, memory = self.use()
        memory = max(memory * _MEMORY_MARGIN, self.after_oom * self.remembers_oom, _LEAST_MEMORY)
        return math.ceil(max(cpu * _CPU_MARGIN, _SHARE_OF_BUSY * max(self.busy_peaks), _LEAST_CPU)), math.ceil(
            memory / 2**20
        ) * 2**20

    def checkpoint(self) -> Checkpoint:
        greatest = float(self.weights.max())
        shares = np.round(self.weights / (greatest or 1) * 65535).astype("<u2")
        first, weights = int((shares > 0).argmax()), np.trim_zeros(shares).tobytes()
        daily = self.peaks, self.busy, self.busy_peaks
        return Checkpoint(self.at, self.seconds, first, weights, greatest, *daily, self.oom_at, self.after_oom)

    @classmethod
    def restored(cls, saved: Checkpoint) -> Self:
        """Raises ValueError."""
        history, shares = cls(), np.frombuffer(saved.weights, "<u2")
        history.weights[saved.first_bucket : saved.first_bucket + len(shares)] = shares / 65535 * saved.greatest
        history.at, history.seconds, history.peaks = saved.at, saved.seconds, saved.peaks
        history.busy, history.busy_peaks = saved.busy, saved.busy_peaks
        history.oom_at, history.after_oom = saved.oom_at, saved.after_oom
        return history

"""What each pod really uses over time: a fixed part, plus a multiple of one of the shared curves."""

import math
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from extender.cluster.columns import grow_columns
from extender.cluster.demand import Demand
from extender.config import RESOURCES
from extender.jit import Floats, Ints, kernel
from extender.sim.scenario import Usage
from extender.sim.traces import Traces, read_traces

_WAVES = 256


class Profile(NamedTuple):
    curve: int
    fixed: tuple[float, float]
    scale: tuple[float, float]
    ceiling: tuple[float, float] = (math.inf, math.inf)


Profiler = Callable[[Demand, Random], Profile]


def _waves(period: float) -> Callable[[float], Floats]:
    """Between -1 and 1 for CPU: a slow swell and a faster ripple, each with its own phase. Memory is steady."""
    phases = np.arange(_WAVES)[:, None] * np.array([1 / _WAVES, 0.618034]) * math.tau

    def at(seconds: float) -> Floats:
        wave = (np.sin(phases + np.array([1, 7.3]) * math.tau * seconds / period) * (0.75, 0.25)).sum(axis=1)
        return np.column_stack((wave.round(6), np.zeros(_WAVES)))

    return at


class Curves:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sources: list[Callable[[float], Floats]] = [lambda _: np.zeros((1, 2))]
        self._first_of: dict[str | float, int] = {}
        self._traces: dict[str, Traces] = {}

    def at(self, seconds: float) -> Floats:
        return np.concatenate([source(seconds) for source in self._sources])

    def _first_curve(self, key: str | float, source: Callable[[float], Floats]) -> int:
        if key not in self._first_of:
            self._first_of[key] = len(self.at(0))
            self._sources.append(source)
        return self._first_of[key]

    def profiler(self, usage: Usage) -> Profiler:
        """Raises ValueError if no trace matches."""
        if usage.traces:
            if usage.traces not in self._traces:
                self._traces[usage.traces] = read_traces(self._folder / Path(usage.traces).expanduser())
            traces = self._traces[usage.traces]
            first = self._first_curve(usage.traces, traces.at)
            curves = [first + index for index, name in enumerate(traces.names) if name.startswith(usage.match)]
            if not curves:
                raise ValueError(f"usage.match: no trace's name starts with {usage.match!r:.60}")
        else:
            first = self._first_curve(usage.period, _waves(usage.period))
            curves = list(range(first, first + _WAVES))

        def profile(demand: Demand, random: Random) -> Profile:
            cpu_limit, memory_limit = (demand.limits.get(resource) for resource in RESOURCES)
            whole = float(cpu_limit or demand.assumed[0]), float(memory_limit or demand.assumed[1])
            ceiling = cpu_limit or math.inf, memory_limit or math.inf
            if usage.traces:
                return Profile(random.choice(curves), (0, 0), whole, ceiling)
            sigma = usage.spread / 100
            cpu = whole[0] * usage.cpu / 100 * random.lognormvariate(-(sigma**2) / 2, sigma)
            fixed = cpu, whole[1] * usage.memory / 100
            return Profile(random.choice(curves), fixed, (cpu * usage.swing / 100, 0), ceiling)

        return profile


@kernel
def _add_up(columns: Ints, curves: Ints, terms: Floats, levels: Floats, of_pods: Floats, of_nodes: Floats) -> None:
    for slot, column in enumerate(columns):
        for resource in range(2):
            wanted = terms[slot, 0, resource] + terms[slot, 1, resource] * levels[curves[slot], resource]
            of_pods[slot, resource] = min(wanted, terms[slot, 2, resource])
            of_nodes[column, resource] += of_pods[slot, resource]


class Meter:
    """The running pods, a slot each."""

    def __init__(self) -> None:
        self._free: list[int] = []
        self._columns = np.zeros(0, np.int64)
        self._curves = np.zeros(0, np.int64)
        self._terms = np.zeros((0, 3, 2))
        self.of_pods = np.zeros((0, 2))  # as last measured; NaN for a pod that started since

    def start(self, column: int, profile: Profile) -> int:
        if not self._free:
            old, new = len(self._columns), len(self._columns) * 5 // 4 + 64
            grow_columns(self, new)
            self._free += range(new - 1, old - 1, -1)
        slot = self._free.pop()
        self._columns[slot], self._curves[slot], self._terms[slot] = column, profile.curve, profile[1:]
        self.of_pods[slot] = math.nan
        return slot

    def stop(self, slot: int) -> None:
        self._terms[slot] = 0
        self._free.append(slot)

    def measure(self, levels: Floats, node_count: int) -> Floats:
        of_nodes = np.zeros((node_count, 2))
        _add_up(self._columns, self._curves, self._terms, levels, self.of_pods, of_nodes)
        return of_nodes

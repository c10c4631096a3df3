"""What each pod really uses over time: a fixed part, plus a multiple of one of the shared curves."""

import math
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from extender.base.jit import FloatCube, Floats, FloatTable, Ints, kernel
from extender.features.load.config import LoadConfig
from extender.kube.quantity import amounts
from extender.state import RESOURCES, Cluster, Pod, Workload
from extender.state.nodes.columns import Slots
from extender.state.pods.resources import PodResources
from extender.tools.simulate.scenario.scenario import Usage
from extender.tools.simulate.scenario.traces import Traces, read_traces

_WAVES = 256


class UsageProfile(NamedTuple):
    curve: int
    fixed: tuple[float, float]
    scale: tuple[float, float]
    ceiling: tuple[float, float] = (math.inf, math.inf)


Profiler = Callable[[PodResources, Random, str], UsageProfile]  # with the pod's dice, and a seed for its whole workload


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
            families: dict[str, list[int]] = {}  # the traces of one job are named <job>_<n>
            for index, name in enumerate(traces.names):
                if name.startswith(usage.match):
                    families.setdefault(name.rpartition("_")[0] or name, []).append(first + index)
            if not families:
                raise ValueError(f"usage.match: no trace's name starts with {usage.match!r:.60}")
            choices = list(families.values())
        else:
            first = self._first_curve(usage.period, _waves(usage.period))
            choices = [[curve] for curve in range(first, first + _WAVES)]
        curves = sorted(curve for family in choices for curve in family)
        stated = amounts({str(name): quantity for name, quantity in usage.of.items()}, "usage.of")

        def profile(resources: PodResources, random: Random, workload_seed: str) -> UsageProfile:
            cpu_limit, memory_limit = (resources.limits.get(resource) for resource in RESOURCES)
            whole = (
                float(stated.get("cpu", cpu_limit or resources.assumed[0])),
                float(stated.get("memory", memory_limit or resources.assumed[1])),
            )
            ceiling = cpu_limit or math.inf, memory_limit or math.inf
            common = Random(f"{workload_seed} usage") if usage.shared else random
            if usage.traces:
                curve = random.choice(common.choice(choices) if usage.shared else curves)
                return UsageProfile(curve, (0, 0), whole, ceiling)
            sigma = usage.spread / 100
            cpu = whole[0] * usage.cpu / 100 * common.lognormvariate(-(sigma**2) / 2, sigma)
            fixed = cpu, whole[1] * usage.memory / 100
            return UsageProfile(common.choice(curves), fixed, (cpu * usage.swing / 100, 0), ceiling)

        return profile


@kernel
def _add_up(
    columns: Ints, curves: Ints, terms: FloatCube, levels: FloatTable, of_pods: FloatTable, of_nodes: FloatTable
) -> None:
    for slot, column in enumerate(columns):
        for resource in range(2):
            wanted = terms[slot, 0, resource] + terms[slot, 1, resource] * levels[curves[slot], resource]
            of_pods[slot, resource] = min(wanted, terms[slot, 2, resource])
            of_nodes[column, resource] += of_pods[slot, resource]


class Meter:
    """The running pods, a slot each."""

    def __init__(self) -> None:
        self._slots = Slots(self)
        self._columns = np.zeros(0, np.int64)
        self._curves = np.zeros(0, np.int64)
        self._terms = np.zeros((0, 3, 2))
        self._usage_slots = np.zeros(0, np.int64)
        self._owners = np.zeros(0, np.int64)  # from 1; 0 for a slot that holds no pod
        self._numbers: dict[Workload | None, int] = {}
        self.of_pods = np.zeros((0, 2))  # as last measured; NaN for a pod that started since

    def start(self, column: int, profile: UsageProfile, pod: Pod | None = None) -> int:
        slot = self._slots.take()
        self._columns[slot], self._curves[slot], self._terms[slot] = column, profile.curve, profile[1:]
        self.of_pods[slot] = math.nan
        if pod:
            self._usage_slots[slot] = pod.usage_slot
            self._owners[slot] = self._numbers.setdefault(pod.workload, len(self._numbers) + 1)
        return slot

    def stop(self, slot: int) -> None:
        self._terms[slot] = self._owners[slot] = 0
        self._slots.free(slot)

    def measure(self, levels: Floats, node_count: int) -> Floats:
        of_nodes = np.zeros((node_count, 2))
        _add_up(self._columns, self._curves, self._terms, levels, self.of_pods, of_nodes)
        return of_nodes

    def report_pods(self, cluster: Cluster, now: float) -> None:
        """Do what a poll of the pods' metrics does, for all of them at once."""
        (slots,) = np.nonzero((self._owners > 0) & ~np.isnan(self.of_pods[:, 0]))
        loads, owners, size = self.of_pods.take(slots, axis=0), self._owners[slots], len(self._numbers) + 1
        cluster.usage.record_pods(self._usage_slots[slots], loads, now)
        cluster.usage.finish_pods(now)
        counts, cpu, memory = (np.bincount(owners, weights, size).tolist() for weights in (None, *loads.T))
        learns = cluster.config[LoadConfig].learns
        measured = ((workload, at) for workload, at in self._numbers.items() if workload and counts[at] and learns)
        cluster.estimates.learn({one: (cpu[at] / counts[at], memory[at] / counts[at]) for one, at in measured}, now)

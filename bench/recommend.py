"""Right-sizing: its targets beside VPA's on recorded usage, and what it costs at 10,000 workloads."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from bench.report import Section
from bench.rig import REPLY_STARTS, Rig, control, resident_mb, wrk
from bench.simulation import recorded_usage
from bench.world import World
from extender.base.jit import Floats
from extender.features.recommend.history import DAY, History
from extender.state import Load
from extender.tools.simulate.scenario.traces import read_traces
from tests.support.processes import until

STEP = 300
LIMIT = 4000, 8 * 2**30  # of which the traces give shares
HOURS_LEARNT = 12, 14, 16, 18, 20
WORLD = World(2000, 50_000, replicas=5)
_WRITTEN = 'extender_writes_total{purpose="recommendation"'


def _jobs() -> list[Floats]:
    """Each by time, replica and resource."""
    traces, replicas = read_traces(recorded_usage()), defaultdict(list)
    day = np.array([traces.at(seconds) for seconds in range(0, DAY, STEP)]) * LIMIT
    for index, name in enumerate(traces.names):
        replicas[name.rpartition("_")[0]].append(index)
    return [day[:, columns] for _, columns in sorted(replicas.items())]


def _ours(past: Floats) -> Load:
    history = History()
    for index, reading in enumerate(past):
        history.record(index * STEP, STEP, reading[:, 0], reading[:, 1].max())
    return history.target()


def _vpa_percentile(values: Floats, weights: Floats, first_bucket: float) -> float:
    """The end of the bucket that holds the 90th, where each bucket is 5% wider than the last."""
    order = np.argsort(values)
    value = values[order][np.searchsorted(weights[order].cumsum(), 0.9 * weights.sum())]
    return first_bucket * (1.05 ** (math.floor(math.log(value * 0.05 / first_bucket + 1, 1.05)) + 1) - 1) / 0.05


def _vpa(past: Floats) -> Load:
    """Every reading of CPU, with a half-life of a day; each replica's peak of memory; a margin of 15%."""
    weights = np.repeat(2 ** (np.arange(len(past)) * STEP / DAY), past.shape[1])
    cpu = _vpa_percentile(past[:, :, 0].ravel(), weights, 10)
    memory = _vpa_percentile(past[:, :, 1].max(axis=0), np.ones(past.shape[1]), 1e7)
    return max(1.15 * cpu, 25), max(1.15 * memory, 250 * 2**20)


def _judged(recommend: Callable[[Floats], Load], jobs: list[Floats], hours: int) -> Floats:
    """Unused cores a replica, the percentage of time above the target, unused GiB, and the percentage that overran."""
    cut = hours * 3600 // STEP
    gaps = np.concatenate([recommend(job[:cut]) - job[cut:] for job in jobs], axis=1)
    unused = np.maximum(gaps, 0).mean(axis=(0, 1)) / (1000, 2**30)
    return np.array(
        [unused[0], 100 * (gaps[:, :, 0] < 0).mean(), unused[1], 100 * (gaps[:, :, 1] < 0).any(axis=0).mean()]
    )


def accuracy(_: Rig) -> Section:
    header = ["Jobs", "Hours learnt", "Unused cores", "Time above, %", "Unused GiB", "Replicas over their memory, %"]
    section, jobs = Section("Targets, ours against VPA's", header), _jobs()
    for title, half in (("tuned on", jobs[::2]), ("held out", jobs[1::2])):
        results = np.array([[_judged(one, half, hours) for one in (_ours, _vpa)] for hours in HOURS_LEARNT])
        for hours, (ours, vpas) in zip((*HOURS_LEARNT, "mean"), (*results, results.mean(axis=0)), strict=True):
            section.rows.append([title, str(hours), *(f"{a:.3f} / {b:.3f}" for a, b in zip(ours, vpas, strict=True))])
        unused, above, _, overruns = ours / vpas
        section.at_most(f"Unused CPU, to VPA's, {title}", unused, 1)
        section.at_most(f"Time above the CPU target, to VPA's, {title}", above, 1)
        section.at_most(f"Memory overruns, to VPA's, {title}", overruns, 1)
    return section


def overhead(rig: Rig) -> Section:
    requests, api = rig.requests(WORLD), rig.scripted_api(WORLD)
    extender = rig.extender(api)

    def profiled() -> None:
        control(api, profile=1)
        until(lambda: extender.metric(_WRITTEN), 300, pause=5)
        time.sleep(120)

    rig.say("with no profile, and then with one")
    before = wrk(f"{extender.url}/filter", requests, REPLY_STARTS["filter"], lambda: time.sleep(120))
    memory = resident_mb(extender, "VmHWM")
    after = wrk(f"{extender.url}/filter", requests, REPLY_STARTS["filter"], profiled)
    added = resident_mb(extender, "VmHWM") - memory
    section = Section(f"Right-sizing {WORLD.workloads:,} workloads", ["Measure", "With no profile", "With one"])
    section.rows += [
        [f"`/filter`, {key}", f"{getattr(before, key):.1f}", f"{getattr(after, key):.1f}"] for key in before._fields[1:]
    ]
    section.rows += [
        ["Peak MB", f"{memory:.0f}", f"{memory + added:.0f}"],
        ["Writes", "0", f"{extender.metric(_WRITTEN):.0f}"],
    ]
    section.at_most("Memory that right-sizing adds", added, 100, " MB")
    section.at_most("Slowest call while right-sizing", after.worst_ms, 50, " ms")
    return section

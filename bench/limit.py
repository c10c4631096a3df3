"""5,000 nodes and 150,000 pods: sync time, memory, and latency while the caches are busiest."""

import subprocess
import sys
import time
from statistics import median

from bench.report import Section, ratio, spread
from bench.rig import REPLY_STARTS, Load, Rig, control, resident_mb, wrk
from bench.scripted_api import FIRST_PASSING_POD
from bench.world import World
from tests.support.processes import Extender, until

ROUNDS = 3
WORLD = World(5000, 150_000)
_BATCH = 2000
_PODS_LISTED = 'extender_lists_total{resource="pods"}'


def _storm(api: str, extender: Extender) -> None:
    """Longer than the poll interval, and until the relist is done and the watch has caught up."""
    control(api, rate=1000)
    time.sleep(16)
    control(api, expire=True)
    while extender.metric(_PODS_LISTED) < 2 or control(api)["behind"] > 100:
        time.sleep(1)
    time.sleep(2)
    control(api, rate=0)


def _come_and_go(api: str, extender: Extender, numbers: range) -> None:
    """One in ten of the pods also passes through filter, and so leaves a reservation."""
    request = WORLD.request(0)
    for first in numbers[::_BATCH]:
        for number in range(first, first + _BATCH, 10):
            request["Pod"]["metadata"]["uid"] = f"00000000-0000-4000-8000-{FIRST_PASSING_POD + number:012}"
            assert extender.post("filter", request | {"NodeNames": request["NodeNames"][:500]}).status == 200
        control(api, events=3 * _BATCH)
        until(lambda: control(api)["behind"] == 0 and extender.metric("extender_open_claims") == 0, 120)
    until(lambda: extender.metric("extender_pods") == WORLD.pods)


def run(outer: Rig) -> Section:
    requests, expected = outer.requests(WORLD), REPLY_STARTS["filter"]
    syncs, floors, peaks, starts = [], [], [], []
    idle: list[Load] = []
    busy: list[Load] = []
    for turn in range(ROUNDS):
        with outer.nested() as rig:
            rig.say(f"round {turn + 1}: start and sync, with no compiled kernels on disk")
            api, launched = rig.scripted_api(WORLD), time.time()
            extender = rig.extender(api, NUMBA_CACHE_DIR=str(rig.folder / f"kernels-{turn}"))
            syncs.append(time.time() - control(api)["firstList"])
            starts.append(control(api)["firstList"] - launched)
            floors.append(float(subprocess.check_output([sys.executable, "-m", "bench.baselines.download", api])))
            rig.say(f"round {turn + 1}: latency when idle, then in a storm")
            idle.append(wrk(f"{extender.url}/filter", requests, expected, lambda: time.sleep(5)))
            busy.append(wrk(f"{extender.url}/filter", requests, expected, lambda: _storm(api, extender)))  # noqa: B023
            peaks.append(resident_mb(extender, "VmHWM"))
    with outer.nested() as rig:
        rig.say("200,000 pods come and go, twice")
        api, launched = rig.scripted_api(WORLD), time.time()
        extender = rig.extender(api, NUMBA_CACHE_DIR=str(rig.folder / "kernels-0"))
        warm_start = control(api)["firstList"] - launched
        resident = [resident_mb(extender)]
        for first in (1, 200_001):
            _come_and_go(api, extender, range(first, first + 200_000))
            resident.append(resident_mb(extender))

    medians, tails, worst = (
        [one.median_ms for one in idle],
        [one.p99_ms for one in busy],
        [one.worst_ms for one in busy],
    )
    rows = [
        ["Bytes in a pod", f"{len(WORLD.pod(WORLD.pods - 1)):,}"],
        [
            "Launch to first list, kernels compiled afresh; read from disk",
            f"{median(starts):.1f} s; {warm_start:.1f} s",
        ],
        ["First list to ready", f"{spread(syncs, '.1f')} s"],
        ["Only downloading and parsing the lists", f"{spread(floors, '.1f')} s"],
        ["`/filter` when idle, median", f"{spread(medians, '.2f')} ms"],
        ["`/filter` in the storm, p99", f"{spread(tails, '.2f')} ms"],
        ["`/filter` in the storm, slowest", f"{spread(worst, '.0f')} ms"],
        ["Peak resident memory", f"{spread(peaks)} MB"],
        [
            "Resident when synced; after 200,000 pods come and go; after 400,000",
            "; ".join(f"{mb:.0f} MB" for mb in resident),
        ],
    ]
    section = Section("At 5,000 nodes and 150,000 pods", ["Measure", "Result"], rows)
    section.at_most("p99 in the storm, to the idle median", ratio(tails, medians), 10)
    section.at_most("Slowest call in any storm", max(worst), 100, " ms")
    section.at_most("Peak resident memory, relist included", max(peaks), 550, " MB")
    section.at_most("Sync time, to downloading and parsing", ratio(syncs, floors), 3)
    section.at_most("Memory after a second 200,000 pods, to the first", resident[2] / resident[1], 1.02)
    return section

"""`/filter` and memory at 5,000 nodes, beside another checkout of this project. Both compile afresh, as in a pod."""

import os
import time
from pathlib import Path

from bench.limit import WORLD
from bench.report import Section, ratio, spread
from bench.rig import HERE, REPLY_STARTS, Rig, resident_mb, wrk
from tests.support.processes import MissingProgram

ROUNDS, SECONDS = 7, 3


def run(rig: Rig) -> Section:
    if not (before := os.environ.get("BEFORE")):
        raise MissingProgram("set BEFORE to a checkout of the release to compare with")
    requests, extenders = rig.requests(WORLD), {}
    for name, checkout in (("this", HERE.parent), ("before", Path(before).resolve())):
        rig.say(f"starting {name}")
        place = {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1", "NUMBA_CACHE_DIR": str(rig.folder / name)}
        extenders[name] = rig.extender(rig.scripted_api(WORLD), **place)
    rates = {name: [] for name in extenders}
    for turn in range(ROUNDS):
        for name, extender in extenders.items():
            rig.say(f"round {turn + 1}: {name}")
            load = wrk(f"{extender.url}/filter", requests, REPLY_STARTS["filter"], lambda: time.sleep(SECONDS))
            rates[name].append(load.rate)
    peaks = {name: resident_mb(extender, "VmHWM") for name, extender in extenders.items()}
    rows = [[name, spread(rates[name]), f"{peaks[name]:.0f} MB"] for name in extenders]
    section = Section("Beside an earlier release", ["", "`/filter`, calls a second", "Peak memory"], rows)
    section.at_least("`/filter`, 5,000 names: our rate to the earlier release's", ratio(*rates.values()), 1)
    section.at_most("Peak memory, to the earlier release's", peaks["this"] / peaks["before"], 1)
    return section

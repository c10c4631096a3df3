"""`/filter`, memory and pods a second, beside another checkout of this project. Both compile afresh, as in a pod."""

import os
import time
from pathlib import Path

from bench.limit import WORLD
from bench.report import Section, ratio, spread
from bench.rig import HERE, REPLY_STARTS, Rig, resident_mb, wrk
from bench.throughput import OURS, PLAIN, bind_all, control_plane
from bench.world import World
from tests.support.processes import MissingProgram

ROUNDS, SECONDS = 7, 3
THIS, BEFORE, GO = "this", "before", "Go baseline"

Checkouts = dict[str, dict[str, str]]  # the environment that runs each


def _calls(outer: Rig, checkouts: Checkouts, section: Section) -> None:
    with outer.nested() as rig:
        requests, servers = rig.requests(WORLD), {}
        for name, environment in checkouts.items():
            rig.say(f"starting {name}")
            servers[name] = rig.extender(rig.scripted_api(WORLD), **environment)
        servers[GO] = rig.go_baseline()
        rates = {name: [] for name in servers}
        for turn in range(ROUNDS):
            for name, server in servers.items():
                rig.say(f"round {turn + 1}: {name}")
                load = wrk(f"{server.url}/filter", requests, REPLY_STARTS["filter"], lambda: time.sleep(SECONDS))
                rates[name].append(load.rate)
        peaks = {name: resident_mb(servers[name], "VmHWM") for name in checkouts}
    section.rows.append(["`/filter` calls a second, 5,000 names", *map(spread, rates.values())])
    section.rows.append(["Peak memory, MB", *(f"{peak:.0f}" for peak in peaks.values()), ""])
    section.at_least("`/filter`, 5,000 names: our rate to Go's", ratio(rates[THIS], rates[GO]), 1)
    section.at_most("Peak memory, to the earlier release's", peaks[THIS] / peaks[BEFORE], 1)


def _bindings(outer: Rig, checkouts: Checkouts, section: Section) -> None:
    with outer.nested() as rig:
        plane, runs = control_plane(rig, world := World(1000)), {name: [] for name in checkouts}
        for turn in range(ROUNDS):
            for name in sorted(checkouts, reverse=bool(turn % 2)):  # the control plane slows as it ages
                runs[name].append(bind_all(rig, plane, world, PLAIN, OURS, **checkouts[name]))
                rig.say(f"round {turn + 1}: {name}, {runs[name][-1].rate:.0f} pods a second")
    rates = [[run.rate for run in of] for of in runs.values()]
    section.rows.append(["Pods a second under kube-scheduler, 1,000 nodes", *map(spread, rates), ""])
    section.rows.append(["Our CPU, ms a pod", *(spread([run.cpu_ms for run in of], ".2f") for of in runs.values()), ""])
    section.at_least("Pods a second, to the earlier release's", ratio(*rates), 0.95)


def run(rig: Rig) -> Section:
    if not (before := os.environ.get("BEFORE")):
        raise MissingProgram("set BEFORE to a checkout of the release to compare with")
    checkouts = {
        name: {"PYTHONPATH": str(path), "PYTHONSAFEPATH": "1", "NUMBA_CACHE_DIR": str(rig.folder / name)}
        for name, path in ((THIS, HERE.parent), (BEFORE, Path(before).resolve()))
    }
    section = Section("Beside an earlier release", ["", THIS, BEFORE, GO])
    _calls(rig, checkouts, section)
    _bindings(rig, checkouts, section)
    return section

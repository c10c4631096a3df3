"""The simulator's speed, and placement quality on recorded usage."""

import os
import time
from pathlib import Path
from statistics import mean

from bench.report import Section, spread
from bench.rig import HERE, Rig
from extender.base.documents import read_model
from extender.tools.simulate.compare import compare
from extender.tools.simulate.report import plots
from extender.tools.simulate.scenario.scenario import Scenario, Usage
from extender.tools.simulate.scenario.setting import Setting
from tests.support.processes import MissingProgram, extender_command

SEEDS = range(1, 11)


def speed(rig: Rig) -> Section:
    section, longest = Section("A simulated day of 1,000 nodes", ["Scenario", "Seconds, all three ways"]), 0.0
    for file in ("staying", "passing"):
        path, runs = HERE / f"scenarios/{file}.yaml", []
        for turn in range(3):
            rig.say(f"{file} pods, round {turn + 1}")
            started = time.perf_counter()
            extender_command("simulate", path, "--json", forked=False)
            runs.append(time.perf_counter() - started)
        section.rows.append([read_model(path, Scenario).description, spread(runs)])
        longest = max(longest, *runs)
    section.at_most("Simulating a day of 1,000 nodes and 50,000 pods", longest, 60, " s")
    return section


def recorded_usage() -> Path:
    if not (usage := os.environ.get("TRACES")):
        raise MissingProgram("set TRACES to a CSV file of recorded usage; docs/performance.md says which")
    return Path(usage).resolve()


def traces(rig: Rig) -> Section:
    file = HERE / "scenarios/traces.yaml"
    scenario = read_model(file, Scenario).model_copy(update={"usage": Usage(traces=str(recorded_usage()))})
    setting, runs = Setting(scenario, file, scenario.config, []), []
    for seed in SEEDS:
        rig.say(f"seed {seed}")
        comparison = compare(setting, seed, lambda *_: None)
        runs.append(comparison.as_json()["results"])
        if seed == SEEDS[0]:
            plots.heat_maps(comparison).savefig(HERE / "results/traces.png", dpi=100)

    def average(way: str, key: str) -> float:
        return mean(run[way][key] for run in runs)

    header = ["", "Hot node-minutes, mean (range)", "Of node time", "Fewer than stock", "Evictions a day"]
    section, hot = (
        Section("Simulated on recorded usage", header),
        {way: average(way, "hotNodeMinutes") for way in runs[0]},
    )
    fewer = {way: 100 * (1 - minutes / hot["stock"]) for way, minutes in hot.items()}
    for way in hot:
        each = [run[way]["hotNodeMinutes"] for run in runs]
        share, evictions = average(way, "hotPercentOfNodeTime"), average(way, "evictionsPerDay")
        cells = f"{hot[way]:,.0f} ({min(each):,.0f}–{max(each):,.0f})", f"{share:.2f}%", f"{fewer[way]:.1f}%"
        section.rows.append([way, *cells, f"{evictions:.1f}"])
    section.at_least("Simulated: fewer hot node-minutes than stock", fewer["extender"], 70, "%")
    section.at_most("Simulated: hot node-minutes, to Koordinator's formula", hot["extender"] / hot["koordinator"], 1)
    section.at_least("Simulated: fewer than stock, with rebalancing", fewer["extender+rebalance"], 90, "%")
    bounces = sum(run["extender+rebalance"]["replacementsEvictedWithinAnHour"] for run in runs)
    section.at_most("Simulated: replacements evicted within an hour", bounces, 0, "")
    return section

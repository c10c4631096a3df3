"""Placement quality among Deployments that roll, whose requests are wrong: spreading, and packing."""

from pathlib import Path
from random import Random
from statistics import mean

import numpy as np

from bench.report import Section
from bench.rig import Rig
from bench.simulation import recorded_usage
from extender.tools.simulate.compare import compare
from extender.tools.simulate.scenario.scenario import Scenario
from extender.tools.simulate.scenario.setting import Setting
from extender.tools.simulate.scenario.traces import read_traces

NODES, CORES, GIB_A_CORE = 60, 32, 4
POD_CORES = range(2, 13, 2)  # what 100% of a trace stands for
REQUEST_ERROR = 0.6  # the sigma of a log-normal factor
LARGEST_REQUEST = CORES / 2
UNEVEN = "aaabbc"
RELIEF = {"enabled": True, "highThresholds": {"cpu": 65}}  # where the figures count a node as hot
EARLY_RELIEF = RELIEF | {"highThresholds": {"cpu": 60}}
MOVING = "extender+rebalance"


def scenario(
    traces_file: Path,
    seed: int,
    used: float,
    requested: float,
    strategy: str,
    rolls: str,
    zones: str = "abc",
    rebalance: dict[str, object] | None = None,
) -> Scenario:
    """Workloads are drawn until their mean usage fills `used` of the CPU; their requests then fill `requested`."""
    random, traces = Random(seed), read_traces(traces_file)
    means = np.mean([traces.at(second) for second in range(0, 86400, 300)], axis=0)
    jobs: dict[str, list[int]] = {}
    for index, name in enumerate(traces.names):
        jobs.setdefault(name.rpartition("_")[0], []).append(index)
    drawn, cores_used, cores_asked = [], 0.0, 0.0
    while cores_used < used * NODES * CORES:
        job, size, replicas = random.choice(list(jobs)), random.choice(POD_CORES), random.randint(3, 12)
        cpu, memory = size * means[jobs[job]].mean(axis=0)
        asked = cpu * random.lognormvariate(0, REQUEST_ERROR)
        drawn.append((job, size, replicas, asked, memory * GIB_A_CORE))
        cores_used, cores_asked = cores_used + cpu * replicas, cores_asked + asked * replicas
    scale = requested * NODES * CORES / cores_asked
    workloads = [
        {
            "name": f"app-{number}",
            "replicas": replicas,
            "requests": {"cpu": f"{min(asked * scale, LARGEST_REQUEST):.3f}", "memory": f"{gib * 1.2 * 1024:.0f}Mi"},
            "rampUp": "1h",
            "rollEvery": "6h",
            "rollStrategy": rolls,
            "usage": {
                "traces": str(traces_file),
                "match": f"{job}_",
                "of": {"cpu": size, "memory": f"{size * GIB_A_CORE}Gi"},
            },
        }
        for number, (job, size, replicas, asked, gib) in enumerate(drawn)
    ]
    pool = {"name": "node", "size": NODES, "cpu": CORES, "memory": f"{CORES * GIB_A_CORE}Gi", "zone": [*zones]}
    config = {"load": {"strategy": strategy}, "rebalance": rebalance or {}}
    return Scenario.model_validate({"duration": "24h", "config": config, "pools": [pool], "workloads": workloads})


def _means(rig: Rig, title: str, seeds: range, *shape: object) -> tuple[Section, dict[str, dict[str, float]]]:
    columns = {
        "hotNodeMinutes": ("Hot node-minutes", ",.0f"),
        "hotPercentOfNodeTime": ("Of node time, %", ".2f"),
        "worstNodePercent": ("On the worst node, %", ".1f"),
        "worstZonePercent": ("In the worst zone, %", ".1f"),
        "nodeHours": ("Node-hours", ",.0f"),
        "movesPerPodPerDay": ("Moves a pod a day", ".2f"),
        "pendingPodMinutes": ("Pending pod-minutes", ",.0f"),
    }
    file, runs = recorded_usage(), []
    for seed in seeds:
        rig.say(f"seed {seed}")
        drawn = scenario(file, seed, *shape)
        runs.append(compare(Setting(drawn, file, drawn.config, []), seed, lambda *_: None).as_json()["results"])
    means = {way: {key: mean(run[way][key] for run in runs) for key in columns} for way in runs[0]}
    rows = [[way, *(format(of[key], style) for key, (_, style) in columns.items())] for way, of in means.items()]
    return Section(title, ["", *(label for label, _ in columns.values())], rows), means


def _against_stock(rig: Rig, title: str, zones: str, fewer: float) -> Section:
    section, means = _means(rig, f"Simulated: {title}", range(1, 9), 0.48, 0.70, "spread", "RollingUpdate", zones)
    of_stock = {key: ours / (means["stock"][key] or np.nan) for key, ours in means["extender"].items()}
    section.at_least(f"{title}: fewer hot node-minutes than stock", 100 * (1 - of_stock["hotNodeMinutes"]), fewer, "%")
    section.at_most(f"{title}: replicas on the worst node, to stock", of_stock["worstNodePercent"], 1)
    section.at_most(f"{title}: replicas in the worst zone, to stock", of_stock["worstZonePercent"], 1)
    return section


def spreading(rig: Rig) -> Section:
    return _against_stock(rig, "Rollouts", "abc", 85)


def in_uneven_zones(rig: Rig) -> Section:
    return _against_stock(rig, "Rollouts in zones of 30, 20 and 10 nodes", UNEVEN, 75)


def recreating(rig: Rig) -> Section:
    """With no surge, which shows what it costs that a new pod is placed while the old one still runs."""
    return _means(rig, "The same, with Recreate", range(1, 9), 0.48, 0.70, "spread", "Recreate")[0]


def packing(rig: Rig) -> Section:
    section, means = _means(
        rig, "Simulated with rollouts, lighter, packed", range(1, 7), 0.33, 0.48, "pack", "RollingUpdate"
    )
    ours, saved = means["extender"], 1 - means["extender"]["nodeHours"] / means["stock"]["nodeHours"]
    section.at_least("Packing: fewer node-hours than stock", 100 * saved, 25, "%")
    hot = ours["hotNodeMinutes"] / means["most-allocated"]["hotNodeMinutes"]
    section.at_most("Packing: hot node-minutes, to MostAllocated", hot, 0.1)
    return section


def _relief(rig: Rig, rebalance: dict[str, object], title: str) -> Section:
    section, means = _means(
        rig, f"Simulated: {title}", range(1, 9), 0.48, 0.70, "spread", "RollingUpdate", UNEVEN, rebalance
    )
    fewer = 1 - means[MOVING]["hotNodeMinutes"] / means["stock"]["hotNodeMinutes"]
    section.at_least(f"{title}: fewer hot node-minutes than stock", 100 * fewer, 92, "%")
    return section


def relief(rig: Rig) -> Section:
    return _relief(rig, RELIEF, "Relief from 65%, in uneven zones")


def early_relief(rig: Rig) -> Section:
    return _relief(rig, EARLY_RELIEF, "Relief from 60%, in uneven zones")


def consolidation(rig: Rig) -> Section:
    shape = 0.33, 0.48, "pack", "RollingUpdate", UNEVEN, EARLY_RELIEF | {"consolidate": {"enabled": True}}
    section, means = _means(rig, "Simulated: consolidation in zones of 30, 20 and 10 nodes", range(1, 7), *shape)
    of_stock = {key: means[MOVING][key] / means["stock"][key] for key in ("nodeHours", "hotNodeMinutes")}
    section.at_least("Consolidation: fewer node-hours than stock", 100 * (1 - of_stock["nodeHours"]), 35, "%")
    section.at_most("Consolidation: hot node-minutes, to stock", of_stock["hotNodeMinutes"], 1)
    return section

"""What Batch pods add to a fully requested cluster, and what their offers cost at 5,000 nodes."""

import time
from pathlib import Path
from statistics import mean

from bench.planning import large_world, timed
from bench.report import Section
from bench.rig import Rig
from bench.simulation import recorded_usage
from extender.base.jit import compile_kernels
from extender.features.overcommit.offers import Offers
from extender.features.overcommit.reclaim import Reclaim
from extender.tools.manifests import manifests_in
from extender.tools.simulate.model.run import Run
from extender.tools.simulate.model.schedulers import Extended, Stock
from extender.tools.simulate.scenario.scenario import Scenario
from extender.tools.simulate.scenario.setting import Setting
from tests.support import build
from tests.support.batch import batch_pod, slo_config

NODES, CORES, SEEDS = 50, 32, range(1, 11)
FIGURES = {
    "meanCpuPercent": ("Mean CPU, %", ".1f"),
    "cpuHotPercent": ("Node time above 80%, %", ".3f"),
    "batchCoreHours": ("Batch core-hours", ",.0f"),
    "batchEvictions": ("Batch evictions", ".1f"),
    "offersWritten": ("Offers written", ",.0f"),
}


def _sized(name: str, cores: float, gib: float, **more: object) -> dict[str, object]:
    size = {"cpu": cores, "memory": f"{gib}Gi"}
    return {"name": f"{name}-{cores}", "requests": size, "limits": size} | more


def scenario(batch_use: int | None) -> Scenario:
    """Services request 98% of the CPU, and follow their jobs' traces. Batch work never runs out."""
    usage = {"traces": str(recorded_usage()), "shared": True}
    services = {"copies": 7, "replicas": 8, "lifetime": "6h", "usage": usage}
    workloads = [_sized("service", cores, 4 * cores, **services) for cores in (10, 8, 4, 3, 2, 1)]
    busy = {"cpu": batch_use, "memory": 80, "spread": 0, "swing": 0}
    batch = {"replicas": 200, "start": "10m", "lifetime": "1h", "labels": {"koordinator.sh/qosClass": "BE"}}
    workloads += [_sized("batch", cores, 2 * cores, usage=busy, **batch) for cores in (4, 2, 1) if batch_use]
    pools = [{"name": "node", "size": NODES, "cpu": CORES, "memory": f"{4 * CORES}Gi", "zone": [*"aabc"]}]
    config = {"overcommit": {"enabled": True}}
    document = {"duration": "24h", "hotAbove": 80, "config": config, "pools": pools, "workloads": workloads}
    return Scenario.model_validate(document)


def on_traces(rig: Rig) -> Section:
    koordinators = slo_config(colocation={"cpuReclaimThresholdPercent": 60})
    ways = {
        "Stock, with the same pods": (Stock, 100, []),
        "Services alone": (Extended, None, []),
        "Overcommit": (Extended, 100, []),
        "With Koordinator's threshold of 60": (Extended, 100, [koordinators]),
        "Batch pods that use 80% of their request": (Extended, 80, []),
    }
    section = Section("Batch pods on a fully requested cluster", ["", *(title for title, _ in FIGURES.values())])
    for name, (scheduler, batch_use, files) in ways.items():
        rig.say(name)
        made = scenario(batch_use)
        setting = Setting(made, Path("overcommit"), made.config, [*manifests_in(files, "bench")])
        runs = [Run(setting, scheduler, seed, rebalances=False).finish(lambda _: None).figures for seed in SEEDS]
        for run in runs:
            run["cpuHotPercent"] = 100 * run["cpuHotNodeMinutes"] / (NODES * 1440)
        means = {key: mean(run[key] for run in runs) for key in FIGURES}
        section.rows.append([name, *(f"{means[key]:{style}}" for key, (_, style) in FIGURES.items())])
        if name == "Overcommit":
            section.at_least("Simulated: mean CPU use with Batch pods", means["meanCpuPercent"], 55, "%")
            section.at_most("Simulated: node time above 80% with Batch pods", means["cpuHotPercent"], 0.1, "%")
    return section


def at_scale(rig: Rig) -> Section:
    compile_kernels()
    rig.say("building the cluster")
    world, _ = large_world(overcommit={"enabled": True})
    cluster, names = world.cluster, world.cluster.nodes.existing()
    world.add(*(batch_pod(f"batch-{name}-{index}", on=name) for name in names for index in range(4)))
    world.add(*build.pods("waiting", 1000, cpu=64, status=build.UNSCHEDULABLE))
    world.wait(15)
    world.add(*(build.reading(name, 8, "90Gi") for name in names[:50]))
    rounds = {
        "Offers": lambda: cluster[Offers].changes(world.now),
        "Evictions": lambda: Reclaim(cluster, {"default-scheduler"}, world.placer.rejections).shortages(world.now),
    }
    section = Section("A round of overcommit at 5,000 nodes", ["For", "CPU in all, ms", "Longest step, ms"])
    for name, start in rounds.items():
        seconds, began = list[float](), time.thread_time()
        assert any(list(timed(start(), seconds))), f"nothing was found for {name}"
        section.rows.append([name, f"{1000 * (time.thread_time() - began):,.0f}", f"{1000 * max(seconds):.1f}"])
        section.at_most(f"Longest step of overcommit, {name.lower()}", 1000 * max(seconds), 50, " ms")
    return section

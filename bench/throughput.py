"""Pods bound a second by the real kube-scheduler: with us, with the Go baseline, and alone."""

import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench import world as facts
from bench.report import Section, ratio, spread
from bench.rig import Rig
from bench.world import World
from extender.server.scheduler_config import scheduler_config
from tests.support import build
from tests.support.control_plane import DATASET_CRD, PODS, POLICY_CRD, ControlPlane
from tests.support.processes import Extender
from tests.support.stand_ins import MetricsApi

ROUNDS = 3
WARM_UP = 50  # bindings that are not timed


class Contender(NamedTuple):
    extender: str | None
    is_sampled: bool
    pods: int


CONTENDERS = {
    "extender": Contender("ours", False, 600),
    "Go baseline": Contender("go", False, 300),
    "no extender": Contender(None, False, 600),
    "extender, sampled": Contender("ours", True, 1200),
    "no extender, sampled": Contender(None, True, 1200),
}


def _pods(world: World, contender: Contender) -> list[facts.Json]:
    if contender.is_sampled:
        return build.pods("plain", contender.pods, cpu="250m", schedulerName="default-scheduler-sampled")
    return [
        build.pod(f"p-{n}", {"app": f"app-{n % world.policies}"}, cpu="250m", claims=[f"data-{n % world.datasets}"])
        for n in range(contender.pods)
    ]


def _bindings_a_second(outer: Rig, plane: ControlPlane, world: World, contender: Contender) -> float:
    plane.create(*_pods(world, contender))
    with outer.nested() as rig:
        config = scheduler_config("", "default-scheduler", kubeconfig=plane.kubeconfig)
        config["leaderElection"] = {"leaderElect": False}
        config["clientConnection"] |= {"qps": 5000, "burst": 5000}
        wiring = config["extenders"].pop()
        if contender.extender == "ours":
            url = rig.enter_context(Extender(rig.folder, "--kubeconfig", plane.kubeconfig)).ready().url
            config["extenders"] = [wiring | {"urlPrefix": url}]
        elif contender.extender == "go":
            config["extenders"] = [wiring | {"urlPrefix": rig.go_baseline(), "bindVerb": "", "preemptVerb": ""}]
        watch = f"{plane.url}{PODS}?watch=true&fieldSelector=spec.nodeName!%3D"
        events = plane.http.request("GET", watch, preload_content=False)
        rig.callback(events.close)
        rig.enter_context(plane.scheduler(config))
        moments = []
        for event in map(json.loads, events):
            if event["type"] == "ADDED":
                moments.append(time.perf_counter())
                number = int(event["object"]["spec"]["nodeName"][5:10])
                if contender.extender == "ours":
                    assert not facts.lacks_ips(number) and (contender.is_sampled or facts.pool_of(number) == "own")
                if len(moments) == contender.pods:
                    break
    for path in (PODS, "/api/v1/namespaces/default/events"):
        plane.call("DELETE", path, {"gracePeriodSeconds": 0})
    return (contender.pods - 1 - WARM_UP) / (moments[-1] - moments[WARM_UP])


def run(outer: Rig, sizes: tuple[int, ...] = (1000, 5000)) -> Section:
    section = Section("Pods bound a second by kube-scheduler", ["Nodes", *CONTENDERS])
    for nodes in sizes:
        with outer.nested() as rig:
            rig.say(f"a control plane with {nodes:,} nodes")
            in_memory = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
            plane, world = rig.enter_context(ControlPlane(in_memory)), World(nodes)
            plane.install(POLICY_CRD)
            plane.install(DATASET_CRD)
            plane.create(*map(world.node, range(nodes)), *map(world.policy, range(world.policies)))
            for number in range(world.datasets):
                plane.create(world.claim(number), world.dataset(number), build.volume(f"data-{number}"))
            cores = {facts.node_name(number): facts.cores_used(number) for number in range(nodes)}
            rig.enter_context(MetricsApi(plane)).nodes = cores.copy
            rates: dict[str, list[float]] = {name: [] for name in CONTENDERS}
            for turn in range(ROUNDS):
                for name, contender in CONTENDERS.items():
                    rig.say(f"{nodes:,} nodes, round {turn + 1}: {name}")
                    rates[name].append(_bindings_a_second(rig, plane, world, contender))
        ours, go, alone, ours_sampled, alone_sampled = rates.values()
        section.rows.append([f"{nodes:,}", *map(spread, rates.values())])
        section.plots.setdefault("kube-scheduler, pods a second", {})[f"{nodes:,} nodes"] = rates
        section.at_least(f"Pods a second, {nodes:,} nodes: ours to Go's", ratio(ours, go), 3 if nodes == 5000 else 2)
        if nodes == 5000:
            section.at_least("Pods a second, 5,000 nodes: ours to no extender's", ratio(ours, alone), 1)
            section.at_least("The same, both sampled", ratio(ours_sampled, alone_sampled), 0.8)
    return section

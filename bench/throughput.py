"""Pods bound a second by the real kube-scheduler: with us, with the Go baseline, and alone."""

import json
import tempfile
import time
from itertools import product
from pathlib import Path

from bench import world as facts
from bench.report import Section, Series, ratio, spread
from bench.rig import Rig
from bench.world import World
from extender.server.scheduler_config import scheduler_config
from tests.support import build
from tests.support.control_plane import DATASET_CRD, PODS, POLICY_CRD, ControlPlane
from tests.support.processes import Extender
from tests.support.stand_ins import MetricsApi

ROUNDS = 3
WARM_UP = 50  # bindings that are not timed


CONTENDERS = "extender", "Go baseline", "no extender"
FULL, NO_VOLUME, SAMPLED = "policy and dataset", "policy only", "neither, sampled"


def _pods(world: World, kind: str, contender: str) -> list[facts.Json]:
    """Fewer for the slower set-ups, so that each run takes some seconds."""
    if kind == SAMPLED:
        return build.pods("plain", 1200, cpu="250m", schedulerName="default-scheduler-sampled")
    return [
        build.pod(
            f"p-{n}",
            {"app": f"app-{n % world.policies}"},
            cpu="250m",
            claims=[f"data-{n % world.datasets}"] * (kind == FULL),
        )
        for n in range(300 if contender == "Go baseline" else 450 if world.nodes > 1000 else 700)
    ]


def _csi_node(number: int) -> facts.Json:
    """Every kubelet makes one, and kube-scheduler reads it for each node when a pod has a volume."""
    metadata = {"name": facts.node_name(number)}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": []}}


def _bindings_a_second(outer: Rig, plane: ControlPlane, world: World, kind: str, contender: str) -> float:
    pods = _pods(world, kind, contender)
    version = max(int(pod["metadata"]["resourceVersion"]) for pod in plane.create(*pods))
    with outer.nested() as rig:
        config = scheduler_config("", "default-scheduler", kubeconfig=plane.kubeconfig)
        config["leaderElection"] = {"leaderElect": False}
        config["clientConnection"] |= {"qps": 5000, "burst": 5000}
        wiring = config["extenders"].pop()
        if contender == "extender":
            url = rig.enter_context(Extender(rig.folder, "--kubeconfig", plane.kubeconfig)).ready().url
            config["extenders"] = [wiring | {"urlPrefix": url}]
        elif contender == "Go baseline":
            config["extenders"] = [wiring | {"urlPrefix": rig.go_baseline(), "bindVerb": "", "preemptVerb": ""}]
        watch = f"{plane.url}{PODS}?watch=true&resourceVersion={version}&fieldSelector=spec.nodeName!%3D"
        events = plane.http.request("GET", watch, preload_content=False)
        rig.callback(events.close)
        rig.enter_context(plane.scheduler(config))
        moments = []
        for event in map(json.loads, events):
            assert event["type"] != "ERROR", event
            if event["type"] == "ADDED":
                moments.append(time.perf_counter())
                number = int(event["object"]["spec"]["nodeName"][5:10])
                if contender == "extender":
                    assert not facts.lacks_ips(number) and (kind == SAMPLED or facts.pool_of(number) == "own")
                if len(moments) == len(pods):
                    break
    assert len(moments) == len(pods), "the watch ended early"
    for path in (PODS, "/api/v1/namespaces/default/events"):
        plane.call("DELETE", path, {"gracePeriodSeconds": 0})
    return (len(pods) - 1 - WARM_UP) / (moments[-1] - moments[WARM_UP])


def run(outer: Rig) -> Section:
    section = Section("Pods bound a second by kube-scheduler", ["Nodes", "Pods with", *CONTENDERS])
    for nodes in (1000, 5000):
        with outer.nested() as rig:
            rig.say(f"a control plane with {nodes:,} nodes")
            in_memory = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
            plane, world = rig.enter_context(ControlPlane(in_memory)), World(nodes)
            plane.install(POLICY_CRD)
            plane.install(DATASET_CRD)
            plane.create(*map(world.node, range(nodes)), *map(world.policy, range(world.policies)))
            plane.create(*map(_csi_node, range(nodes)))
            for number in range(world.datasets):
                plane.create(world.claim(number), world.dataset(number), build.volume(f"data-{number}"))
            cores = {facts.node_name(number): facts.cores_used(number) for number in range(nodes)}
            rig.enter_context(MetricsApi(plane)).nodes = cores.copy
            rates: Series = {kind: {name: [] for name in CONTENDERS} for kind in (FULL, NO_VOLUME, SAMPLED)}
            del rates[SAMPLED]["Go baseline"]
            for turn, kind in product(range(ROUNDS), rates):
                for name, runs in rates[kind].items():
                    rig.say(f"{nodes:,} nodes, round {turn + 1}, {kind}: {name}")
                    runs.append(_bindings_a_second(rig, plane, world, kind, name))
        for kind, of in rates.items():
            section.rows.append([f"{nodes:,}", kind, *(spread(of[name]) if name in of else "" for name in CONTENDERS)])
        section.plots.setdefault("kube-scheduler, pods a second", {})[f"{nodes:,} nodes"] = rates[FULL]
        ours, go, alone = rates[FULL].values()
        section.at_least(f"Pods a second, {nodes:,} nodes: ours to Go's", ratio(ours, go), 3 if nodes == 5000 else 2)
        if nodes == 5000:
            section.at_least("Pods a second, 5,000 nodes: ours to no extender's", ratio(ours, alone), 1)
            section.at_least("The same, both sampled", ratio(*rates[SAMPLED].values()), 0.8)
    return section

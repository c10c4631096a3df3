"""Pods bound a second by the real kube-scheduler, and the extender's CPU for each: us, the Go baseline, and alone."""

import json
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

from bench import world as facts
from bench.report import Section, ratio, spread
from bench.rig import Rig, cpu_seconds
from bench.world import World
from extender.server.scheduler_config import scheduler_config
from tests.support import build
from tests.support.chart import extender_config
from tests.support.control_plane import DATASET_CRD, PODS, POLICY_CRD, ControlPlane
from tests.support.processes import Extender
from tests.support.servers import MetricsApi

ROUNDS = 3
WARM_UP = 50  # bindings that are not timed

CONTENDERS = OURS, GO, ALONE = "extender", "Go baseline", "no extender"
PLAIN, APART, FULL = "plain", "preferred anti-affinity", "policy and dataset"
SAMPLED, APART_SAMPLED = f"{PLAIN}, sampled", f"{APART}, sampled"
KINDS = PLAIN, SAMPLED, APART, APART_SAMPLED, FULL


class Run(NamedTuple):
    rate: float
    cpu_ms: float  # the extender's, for each pod


def _pod(world: World, kind: str, number: int) -> facts.Json:
    name, app = f"p-{number}", number % world.policies
    if kind == FULL:
        return build.pod(name, {"app": f"app-{app}"}, cpu="250m", pvcs=[f"data-{number % world.datasets}"])
    scheduler = "default-scheduler" + "-sampled" * (kind in (SAMPLED, APART_SAMPLED))
    if kind in (APART, APART_SAMPLED):
        labels = {"app": f"apart-{app}"}
        return build.pod(name, labels, cpu="250m", affinity=build.prefers_apart(labels), schedulerName=scheduler)
    return build.pod(name, cpu="250m", schedulerName=scheduler)


def _count(world: World, kind: str, contender: str) -> int:
    """Fewer for the slower set-ups, so that each run takes some seconds."""
    if kind in (SAMPLED, APART_SAMPLED):
        return 1200 if kind == SAMPLED else 700
    return (700 if kind == PLAIN and contender != GO else 400) // (2 if world.nodes > 1000 else 1)


def _csi_node(number: int) -> facts.Json:
    """Every kubelet makes one, and kube-scheduler reads it for each node when a pod has a volume."""
    metadata = {"name": facts.node_name(number)}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": []}}


def bind_all(outer: Rig, plane: ControlPlane, world: World, kind: str, contender: str, **environment: str) -> Run:
    pods = [_pod(world, kind, number) for number in range(_count(world, kind, contender))]
    version = max(int(pod["metadata"]["resourceVersion"]) for pod in plane.create(*pods))
    with outer.nested() as rig:
        config = scheduler_config("", "default-scheduler", kubeconfig=plane.kubeconfig)
        config["leaderElection"] = {"leaderElect": False}
        config["clientConnection"] |= {"qps": 5000, "burst": 5000}
        wiring, server = config["extenders"].pop(), None
        if contender == OURS:
            server = Extender(rig.folder, "--kubeconfig", plane.kubeconfig, config=extender_config(), **environment)
            config["extenders"] = [wiring | {"urlPrefix": rig.enter_context(server).ready().url}]
        elif contender == GO:
            server = rig.go_baseline()
            config["extenders"] = [wiring | {"urlPrefix": server.url, "bindVerb": "", "preemptVerb": ""}]
        watch = f"{plane.url}{PODS}?watch=true&resourceVersion={version}&fieldSelector=spec.nodeName!%3D"
        events = plane.http.request("GET", watch, preload_content=False)
        rig.callback(events.close)
        rig.enter_context(plane.scheduler(config))
        bound, marks = 0, []
        for event in map(json.loads, events):
            assert event["type"] != "ERROR", event
            if event["type"] == "ADDED":
                bound, number = bound + 1, int(event["object"]["spec"]["nodeName"][5:10])
                if contender == OURS:
                    assert not facts.lacks_ips(number) and (kind != FULL or facts.pool_of(number) == "own")
                if bound in (WARM_UP, len(pods)):
                    marks.append((time.perf_counter(), cpu_seconds(server) if server else 0))
                if bound == len(pods):
                    break
    assert bound == len(pods), "the watch ended early"
    for path in (PODS, "/api/v1/namespaces/default/events"):
        plane.call("DELETE", path, {"gracePeriodSeconds": 0})
    seconds, cpu = (end - start for start, end in zip(*marks, strict=True))
    return Run((bound - WARM_UP) / seconds, 1000 * cpu / (bound - WARM_UP))


def control_plane(rig: Rig, world: World) -> ControlPlane:
    rig.say(f"a control plane with {world.nodes:,} nodes")
    in_memory = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
    plane, numbers = rig.enter_context(ControlPlane(in_memory)), range(world.nodes)
    plane.install(POLICY_CRD)
    plane.install(DATASET_CRD)
    plane.create(*map(world.node, numbers), *map(world.policy, range(world.policies)), *map(_csi_node, numbers))
    for number in range(world.datasets):
        plane.create(world.pvc(number), world.dataset(number), build.volume(f"data-{number}"))
    cores = {facts.node_name(number): facts.cores_used(number) for number in numbers}
    rig.enter_context(MetricsApi(plane)).nodes = cores.copy
    return plane


def run(outer: Rig) -> Section:
    header = ["Nodes", "Pods", *CONTENDERS, "Our CPU, ms a pod", "Go's"]
    section = Section("Pods bound a second by kube-scheduler", header)
    for nodes in (1000, 5000):
        rates = {
            kind: {name: [] for name in CONTENDERS if name != GO or kind in (PLAIN, APART, FULL)} for kind in KINDS
        }
        cpu = {kind: {name: [] for name in of} for kind, of in rates.items()}
        with outer.nested() as rig:
            plane = control_plane(rig, world := World(nodes))
            for turn, kind in product(range(ROUNDS), KINDS):
                for name in rates[kind]:
                    result = bind_all(rig, plane, world, kind, name)
                    rig.say(f"{nodes:,} nodes, round {turn + 1}, {kind}: {name}, {result.rate:.0f} a second")
                    rates[kind][name].append(result.rate)
                    cpu[kind][name].append(result.cpu_ms)
        for kind in KINDS:
            cells = [spread(rates[kind][name]) if name in rates[kind] else "" for name in CONTENDERS]
            cells += [spread(cpu[kind][name], ".2f") if name in cpu[kind] else "" for name in (OURS, GO)]
            section.rows.append([f"{nodes:,}", kind, *cells])
        section.plots.setdefault("kube-scheduler, pods a second", {})[f"{nodes:,} nodes"] = rates[PLAIN]
        ours, go, alone = rates[PLAIN].values()
        section.at_least(f"Pods a second, {nodes:,} nodes: ours to Go's", ratio(ours, go), 3 if nodes == 5000 else 2)
        apart = ratio(rates[APART][OURS], rates[APART][ALONE])
        section.at_least(f"With anti-affinity, {nodes:,} nodes: ours to no extender's", apart, 1)
        if nodes == 5000:
            section.at_least("Pods a second, 5,000 nodes: ours to no extender's", ratio(ours, alone), 1)
            section.at_least("The same, both sampled", ratio(*rates[SAMPLED].values()), 0.8)
            for kind, sampled, target in ((PLAIN, SAMPLED, 0.65), (APART, APART_SAMPLED, 1)):
                backlog = ratio(rates[kind][OURS], rates[sampled][ALONE])
                section.at_least(f"Ours on every node to no extender's on a sample, {kind}", backlog, target)
    return section

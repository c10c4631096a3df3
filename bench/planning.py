"""The longest step of a round of moves, at 5,000 nodes and 150,000 pods. A verb waits for one step at most."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from random import Random
from typing import TypeVar

from bench.report import Section
from bench.rig import Rig
from extender.base.jit import compile_kernels
from extender.features.rebalance.rebalancer import Rebalancer, Round
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.deployments import Deployment
from extender.moves.candidate import Candidate
from extender.state import Pod, Reading, record, reduce_pod
from tests.support import build
from tests.support.scene import replica
from tests.support.world import World

T = TypeVar("T")

NODES, PODS_A_NODE, REPLICAS = 5000, 30, 30
SWITCHES = {"returnToEarlierUnit": {"enabled": True, "roomFor": "0s"}, "consolidate": {"enabled": True}}
REBALANCE = {"enabled": True, "highThresholds": {"cpu": 65}, "sustainedFor": "0s", "maxPerRound": 50} | SWITCHES


def large_world(**config: object) -> tuple[World, dict[str, objects.Pod]]:
    """A fiftieth of the nodes is cordoned, and one policy covers every pod."""
    world, sources, random = World(rebalance=REBALANCE, load={"strategy": "pack"}, shortlist=1, **config), {}, Random(1)
    for number in range(NODES):
        node = build.node(f"n{number}", {"pool": "ab"[number % 2]}, cpu=32, zone="xyz"[number % 3])
        world.add(node | {"spec": {"unschedulable": number % 50 == 0}})
    world.add(build.cluster_policy(build.unit("a", "60%"), build.unit("b")))
    for app in (f"app{number}" for number in range(NODES * PODS_A_NODE // REPLICAS)):
        meta = build.owned_by("ReplicaSet", f"{app}-1") | {"namespace": f"team{int(app[3:]) % 200}"}
        source = convert(replica("", labels={"app": app, "pod-template-hash": "1"}, meta=meta, cpu="500m"), objects.Pod)
        sources[app] = source
        world.add(
            build.keeping(app, {"app": app}, REPLICAS) | {"metadata": {"name": app, "namespace": source.namespace}}
        )
        for index in range(REPLICAS):
            source.metadata.name, source.spec.node_name = f"{app}-{index}", f"n{random.randrange(NODES)}"
            world.cluster.set_pod(reduce_pod(source), world.now - 3600)
    shares = (random.choice([0.2] * 3 + [0.4] * 6 + [0.7]) for _ in range(NODES))
    record(
        world.cluster,
        [Reading(f"n{n}", world.now - 300, world.now, 32_000 * one, 2**30) for n, one in enumerate(shares)],
    )
    world.cluster.usage.fade(world.now)
    return world, sources


def timed(steps: Iterable[T], longest: list[float]) -> Iterator[T]:
    began = time.thread_time()
    for step in steps:
        longest.append(time.thread_time() - began)
        yield step
        began = time.thread_time()
    longest.append(time.thread_time() - began)


def _steps_of(start: Callable[[], Round], describe: Callable[[Pod], Candidate], now: float) -> tuple[list[float], int]:
    began = time.thread_time()
    current = start()
    seconds, moves = [time.thread_time() - began], 0
    for batch in timed(current.batches(), seconds):
        moves += sum(map(bool, timed(current.steps(batch, [*map(describe, batch.pods)], now), seconds)))
    return seconds, moves


def run(rig: Rig) -> Section:
    compile_kernels()
    rig.say("building the cluster")
    gc.collect()
    gc.freeze()  # as the service does
    world, sources = large_world()
    deployment = convert({"spec": {"replicas": REPLICAS}}, Deployment)
    section = Section("A round of moves at 5,000 nodes", ["For", "Moves", "CPU in all, ms", "Longest step, ms"])

    def describe(pod: Pod) -> Candidate:
        return Candidate(pod, sources[pod.labels["app"]], (400, 2**20), deployment=deployment)

    rebalancer, ours = Rebalancer(world.cluster), {"default-scheduler"}
    rounds = {one.name: partial(rebalancer.start_round, ours, world.now, [one]) for one in rebalancer.choosers}
    for name, start in (rounds | {"drain": partial(rebalancer.start_round_for_drains, ours, world.now)}).items():
        seconds, moves = _steps_of(start, describe, world.now)
        assert moves, f"nothing was planned for {name}"
        section.rows.append([name, str(moves), f"{1000 * sum(seconds):,.0f}", f"{1000 * max(seconds):.1f}"])
        section.at_most(f"Longest step of planning, {name}", 1000 * max(seconds), 50, " ms")
    return section

"""Ten times the nodes, pods, policies or datasets: time and memory, in one process and with no HTTP."""

import asyncio
import gc
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any

import msgspec
import orjson

from bench.report import Section, ratio
from bench.rig import Rig
from bench.world import CONFIG, World
from extender.base.jit import compile_kernels
from extender.features.feature import handlers
from extender.features.registry import Config, new_cluster
from extender.runtime.events import Events
from extender.scheduling.placer import Placer
from extender.server.binder import MemoryBinder
from extender.server.verbs import Verbs
from extender.state.cluster import Cluster

ROUNDS, EVENTS = 5, 200
BASE = World(nodes=500, pods=15_000, policies=100, datasets=100)
MEASURES = "Loading", "Memory", "One `/filter`", "Pod event", "Node event", "Policy event", "Dataset event"
_NOISE = 1.5  # an event's cost counts as unchanged below this ratio


def _lists(world: World) -> list[list[bytes]]:
    made = (world.node, world.nodes), (world.policy, world.policies), (world.pvc, world.datasets)
    lists = [[orjson.dumps(make(n)) for n in range(count)] for make, count in (*made, (world.dataset, world.datasets))]
    return [*lists, list(map(world.pod, range(world.pods)))]


def _handlers(cluster: Cluster) -> list[Any]:
    """In the order of the lists."""
    by_name = {handler.name: handler for handler in handlers(cluster)}
    return [by_name[name] for name in ("nodes", "resourcepolicies", "persistentvolumeclaims", "datasets", "pods")]


def _load(lists: list[list[bytes]]) -> Cluster:
    cluster = new_cluster(Config.model_validate(CONFIG))
    for handler, items in zip(_handlers(cluster), lists, strict=True):
        for item in items:
            handler.put(msgspec.json.decode(item, type=handler.kind), 0)
    return cluster


def _each(action: Callable[[Any], object], items: list[Any]) -> float:
    times = []
    for item in items:
        started = time.perf_counter()
        action(item)
        times.append(time.perf_counter() - started)
    return median(times)


def _changed(world: World, number: int) -> dict[int, bytes]:
    """By handler: a node's label, a policy's cap, a dataset, and a new version of a pod."""
    node, policy = world.node(number), world.policy(number % BASE.policies)
    node["metadata"]["labels"]["changed"] = "yes"
    policy["spec"]["units"][0]["max"] += number + 1
    objects = {0: node, 1: policy, 3: world.dataset(number % BASE.datasets)}
    return {4: world.pod(number * 70, version=2)} | {handler: orjson.dumps(one) for handler, one in objects.items()}


def _times(world: World, lists: list[list[bytes]]) -> list[float]:
    gc.collect()
    started = time.perf_counter()
    cluster = _load(lists)
    loading = time.perf_counter() - started
    verbs, bodies = (
        Verbs(placer := Placer(cluster), MemoryBinder(placer), Events(None)),
        [orjson.dumps(world.request(n)) for n in range(50)],
    )
    with asyncio.Runner() as runner:
        filtering = _each(lambda body: runner.run(verbs.filter(body)), bodies * 4)
    for uid in list(cluster.reservations.open):
        cluster.reservations.release(uid)
    changes, all_handlers = [_changed(world, number) for number in range(EVENTS)], _handlers(cluster)

    def event_cost(index: int) -> float:
        handler = all_handlers[index]
        return _each(lambda change: handler.put(msgspec.json.decode(change[index], type=handler.kind), 0), changes)

    return [loading, filtering, *map(event_cost, changes[0])]


def _memory(lists: list[list[bytes]]) -> float:
    tracemalloc.start()
    cluster = _load(lists)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del cluster
    return held


def run(rig: Rig) -> Section:
    compile_kernels()
    section, small = Section("Ten times as many, as a ratio", ["Ten times the", *MEASURES]), _lists(BASE)
    _load(small)
    totals, events = [], []
    for dimension in ("nodes", "pods", "policies", "datasets"):
        rig.say(f"ten times the {dimension}")
        world = replace(BASE, **{dimension: 10 * getattr(BASE, dimension)})
        large = _lists(world)
        rounds = [(_times(world, large), _times(BASE, small)) for _ in range(ROUNDS)]
        ratios = [ratio([more[at] for more, _ in rounds], [less[at] for _, less in rounds]) for at in range(6)]
        ratios.insert(1, _memory(large) / _memory(small))
        section.rows.append([dimension, *(f"{value:.1f}×" for value in ratios)])
        totals += ratios[:3]
        events += ratios[3:]
    section.at_most("Ten times the objects: the worst ratio of time or memory", max(totals), 10)
    section.at_most("Ten times the objects: the worst ratio of one event's cost", max(events), _NOISE)
    return section

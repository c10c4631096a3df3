"""Both verbs under wrk, beside the Go baseline and a handler that only reads the body."""

import time

from bench import world as facts
from bench.report import Section, ratio, spread
from bench.rig import REPLY_STARTS, Rig, control, wrk
from bench.world import World
from tests.support.processes import Extender

ROUNDS, SECONDS, EVENTS_A_SECOND = 5, 2, 100


def check_answers(extender: Extender, world: World) -> None:
    """wrk looks at how each reply starts. This holds whole replies to the rules."""
    for request in map(world.request, range(20)):
        passed = extender.post("filter", request).json()["NodeNames"]
        scores = {one["Host"]: one["Score"] for one in extender.post("prioritize", request).json()}
        assert len(passed) == 16 and set(passed) <= set(scores) == set(request["NodeNames"])
        for number in (int(name[5:10]) for name in passed):
            assert facts.pool_of(number) == "own" and not facts.lacks_ips(number) and facts.cores_used(number) < 42
        assert scores[passed[0]] >= 9


def run(outer: Rig) -> Section:
    contenders = ["extender", "Go baseline", "read-only handler"]
    section = Section("Calls a second under wrk", ["Verb", "Nodes", *contenders, "Our median latency"])
    for nodes in (100, 1000, 5000):
        with outer.nested() as rig:
            world = World(nodes, nodes * World.replicas)
            api, requests = rig.scripted_api(world), rig.requests(world)
            extender = rig.extender(api)
            check_answers(extender, world)
            urls = dict(zip(contenders, (extender.url, rig.go_baseline().url, rig.read_only_baseline()), strict=True))
            control(api, rate=EVENTS_A_SECOND)
            for verb, start in REPLY_STARTS.items():
                loads = {name: [] for name in urls}
                for turn in range(ROUNDS):
                    for name, url in urls.items():
                        rig.say(f"/{verb}, {nodes:,} nodes, round {turn + 1}: {name}")
                        expected = "{}" if name == "read-only handler" else start
                        loads[name].append(wrk(f"{url}/{verb}", requests, expected, lambda: time.sleep(SECONDS)))
                rates = {name: [load.rate for load in runs] for name, runs in loads.items()}
                latency = spread([load.median_ms for load in loads["extender"]], ".2f")
                section.rows.append([f"`/{verb}`", f"{nodes:,}", *map(spread, rates.values()), f"{latency} ms"])
                if nodes > 100:
                    section.plots.setdefault(f"/{verb}, calls a second", {})[f"{nodes:,} nodes"] = rates
                if (verb, nodes) == ("filter", 5000):
                    ours, go, floor = rates.values()
                    section.at_least("`/filter`, 5,000 names: our rate to Go's", ratio(ours, go), 3)
                    section.at_most(
                        "`/filter`, 5,000 names: the read-only handler's rate to ours", ratio(floor, ours), 3
                    )
    return section

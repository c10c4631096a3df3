"""The simulator's stock scheduling, against the real kube-scheduler."""

import json
from random import Random
from statistics import fmean, stdev

from extender.state.pods.pods import reduce_pod
from extender.tools.simulate.compare import read_setting
from extender.tools.simulate.model.plugins import HostPorts
from extender.tools.simulate.model.run import Run
from extender.tools.simulate.model.schedulers import Stock
from extender.tools.simulate.model.today import measure_today
from extender.tools.simulate.scenario.notes import notes_on
from tests.support import build, shop
from tests.support.build import ZONE, node, pod
from tests.support.processes import until
from tests.support.world import World


def setting_of(folder, snapshot):
    file = folder / "snapshot.json"
    file.write_text(json.dumps(snapshot))
    return read_setting(None, [file], None)


def test_simulated_stock_agrees_with_the_cluster_that_stock_placed(plane, rig, tmp_path):
    deployments, used = shop.draw(12, seed=1)
    rig.enter_context(plane.controller_manager())
    rig.scheduler(None)
    plane.create(*shop.nodes(range(12)), shop.agent())
    shop.await_placement(plane, "agent", 12)
    plane.create(*deployments)
    shop.await_placement(plane, "app", sum(one["spec"]["replicas"] for one in deployments))

    setting = setting_of(tmp_path, shop.snapshot(plane, used))
    today = measure_today(setting).figures
    runs = [Run(setting, Stock, seed, rebalances=False).finish(lambda _: None).figures for seed in range(10)]
    assert not [note for note in notes_on(setting) if "Not modelled" in note]
    for key in ("cpuSpreadPercent", "meanCpuPercent", "worstNodePercent", "worstZonePercent"):
        # The real scheduler's dice have no seed, so the margin is wide. Hot nodes are too few here to compare.
        seeds = [run[key] for run in runs]
        assert abs(today[key] - fmean(seeds)) <= max(5 * stdev(seeds), 0.1 * today[key]), (key, today[key], seeds)


def term(app, key):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def soft(key, app, **more):
    return build.spread_over(key, {"app": app}, whenUnsatisfiable="ScheduleAnyway", **more)


def prefers(side, weight, app, key):
    return {side: {build.PREFERRED: [{"weight": weight, "podAffinityTerm": term(app, key)}]}}


APPS = {
    "zonal": {"topologySpreadConstraints": soft(ZONE, "zonal"), "nodeSelector": {"disk": "ssd"}},
    "both": {"topologySpreadConstraints": soft(ZONE, "both", maxSkew=2) + soft(shop.HOST, "both")},
    "apart": {"affinity": prefers("podAntiAffinity", 100, "apart", ZONE)},
    "near": {"affinity": prefers("podAffinity", 30, "plain", shop.HOST) | prefers("podAntiAffinity", 70, "near", ZONE)},
    "plain": {},
    "clique": {"affinity": {"podAffinity": {build.REQUIRED: [term("clique", ZONE)]}}},
    "port": {
        "containers": [
            {
                "name": "main",
                "image": "example",
                "ports": [{"containerPort": 80, "hostPort": 80}],
                "resources": {"requests": {"cpu": "100m", "memory": "1Mi"}},
            }
        ]
    },
}


def test_each_choice_of_kube_scheduler_is_one_that_the_model_puts_first(plane, rig, tmp_path):
    random, zones = Random(1), ["a"] * 4 + ["b"] * 2 + ["c", None]
    nodes = [
        node(f"n{at}", {"disk": "ssd" if at else "hdd"}, zone=zone, cpu=random.choice([4, 8, 16]))
        for at, zone in enumerate(zones)
    ]
    pods = [pod(f"{app}-{at}", {"app": app}, cpu="300m", **spec) for at in range(6) for app, spec in APPS.items()]
    read = {one.pod.name: one.source for one in setting_of(tmp_path, nodes + pods).snapshot.pods}
    world, ports = World(*nodes), HostPorts()
    model, names = Stock(world.cluster, random, ports), world.cluster.nodes.names
    plane.create(*nodes)
    rig.scheduler(None)
    for one in pods:
        plane.create(one)
        chosen = until(lambda: plane.get(one)["spec"].get("nodeName"))  # noqa: B023
        source = read[one["metadata"]["name"]]
        waiting = reduce_pod(source)
        rows = model.feasible_rows(waiting)
        scores = dict(zip((names[row] for row in rows), model.scores(waiting, rows).tolist(), strict=True))
        assert scores.get(chosen) == max(scores.values()), (source.key, chosen, scores)
        world.bind(one, chosen)
        ports.count(world.cluster.pods[source.uid], source.spec, 1)

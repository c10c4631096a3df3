"""Spreading and packing under the real kube-scheduler, each case beside stock."""

import time
from collections import Counter
from random import Random

import pytest

from extender.tools.simulate.model.plugins import HostPorts
from extender.tools.simulate.model.schedulers import MostAllocated, Stock
from tests.support import build
from tests.support.build import deployment, node, owned_by, pod, pods
from tests.support.processes import until
from tests.support.volumes import database, provision_volumes
from tests.support.world import World

GPU = "nvidia.com/gpu"
# Stock comes first, so that every expectation is known to be one that stock meets.
every_way = pytest.mark.parametrize("shortlist", [None, 1, 16, 0], ids=["stock", "1", "16", "all"])


def start(rig, shortlist, **config):
    rig.enter_context(rig.plane.controller_manager())
    rig.scheduler(None if shortlist is None else rig.extender(shortlist=shortlist, **config))


def loaded_cluster(plane, rig):
    """Sixty nodes in use, zone a the busiest though not warm, and an empty one that has just joined zone c."""
    cores = {f"{zone}-{index}": 4.5 - "abc".index(zone) + index / 40 for zone in "abc" for index in range(20)}
    plane.create(*(node(name, zone=name[0]) for name in cores), node("c-new", zone="c"))
    plane.create(*(pod(f"old-{name}", cpu=3, memory="10Gi", on=name) for name in cores))
    # Times are in whole seconds, and a reading from the pods' own second would not cover them.
    rig.metrics(**cores, **{"c-new": 0}).frozen_at = time.time() + 1


def placed(rig, prefix, count):
    until(lambda: sum(rig.nodes(prefix).values()) == count and "waiting" not in rig.nodes(prefix), what=rig.nodes)
    return max(rig.nodes(prefix).values()), sorted(rig.pools(prefix).values())


@every_way
def test_replicas_spread_although_an_empty_node_has_joined(plane, rig, shortlist):
    loaded_cluster(plane, rig)
    start(rig, shortlist)
    for count in (3, 6, 12):
        plane.create(deployment(f"web{count}", count))
        assert placed(rig, f"web{count}", count) == (1, [count // 3] * 3)

    plane.start_pods("web6")
    plane.patch(deployment("web6", 6), {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})

    def versions():
        plane.start_pods("web6")
        return [one["metadata"]["labels"].get("version") for one in plane.pods("web6")]

    until(lambda: versions() == ["2"] * 6, what=versions)
    assert placed(rig, "web6", 6) == (1, [2, 2, 2])

    plane.create(deployment("apart", 12, affinity=build.prefers_apart({"app": "apart"})))
    assert placed(rig, "apart", 12)[0] == 1

    plane.create(database(plane, 3))
    until(lambda: provision_volumes(plane) or sum("nodeName" in one["spec"] for one in plane.pods("db")) == 3)
    assert placed(rig, "db", 3) == (1, [1, 1, 1])


def test_a_zone_that_cannot_make_disks_traps_no_pod(plane, rig):
    plane.create(*(node(f"{zone}-{index}", zone=zone) for zone in "abc" for index in range(4)), database(plane, 6))
    start(rig, 1)
    until(lambda: provision_volumes(plane, "a") or sum("nodeName" in one["spec"] for one in plane.pods()) == 6)
    assert set(rig.pools()) == {"b", "c"}


@pytest.mark.parametrize("shortlist", [None, 1], ids=["stock", "1"])
def test_a_zone_of_one_node_does_not_get_a_third_of_the_replicas(plane, rig, shortlist):
    plane.create(*(node(f"{zone}-{index}", zone=zone) for zone in "ab" for index in range(15)), node("c-0", zone="c"))
    plane.create(deployment("web", 18))
    start(rig, shortlist)
    assert placed(rig, "web", 18) == (3, [3, 7, 8])


def gpu_pod(name, count, **options):
    one = pod(name, **options)
    one["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(count)}
    return one


@pytest.mark.parametrize(
    ("shortlist", "strategy", "fits"),
    [(None, "spread", False), (1, "spread", True), (16, "spread", True), (1, "pack", True), (16, "pack", True)],
)
def test_small_gpu_pods_leave_room_for_a_large_one(plane, rig, shortlist, strategy, fits):
    plane.create(*(node(f"gpu-{index}", zone="abc"[index % 3], extra={GPU: "8"}) for index in range(6)))
    if strategy == "pack":
        replicas = deployment("small", 12)
        replicas["spec"]["template"]["spec"] = gpu_pod("small", 1, cpu=1)["spec"]
        plane.create(replicas)
    else:
        job = {"meta": owned_by("Job", "small"), "restartPolicy": "Never", "cpu": 1}
        plane.create(*(gpu_pod(f"small-{index}", 1, **job) for index in range(12)))
    start(rig, shortlist, load={"strategy": strategy})
    placed(rig, "small", 12)
    plane.create(gpu_pod("large", 8))
    rig.expect("large", **{"gpu" if fits else "refused": 1})


@pytest.mark.parametrize("shortlist", [1, 16])
def test_pack_fills_nodes_to_the_target_with_zones_even(plane, rig, shortlist):
    plane.create(*(node(f"{zone}-{index}", zone=zone) for zone in "abc" for index in range(4)))
    rig.metrics(**{f"{zone}-{index}": 0 for zone in "abc" for index in range(4)}).frozen_at = time.time() - 5
    plane.create(deployment("web", 24, cpu=1))  # each is estimated at 8.5% of a node, so six stay under 55%
    start(rig, shortlist, load={"strategy": "pack"})
    assert placed(rig, "web", 24) == (6, [8, 8, 8])
    assert len(rig.nodes()) == 6


def test_a_new_revision_is_estimated_from_what_the_old_one_uses(plane, rig):
    plane.create(node("a"), node("b"), deployment("web", 1, cpu="100m"))
    metrics = rig.metrics(a=1, b=5)
    metrics.pods = lambda: {one["metadata"]["name"]: 3 for one in plane.pods()}
    extender = rig.start(controllers=True, shortlist=0, load={"thresholds": {"cpu": 70}, "podPollInterval": "200ms"})
    rig.expect(a=1)
    new = pod("new", {"pod-template-hash": "v2"}, meta=owned_by("ReplicaSet", "web-v2"))

    def passing():
        return set(extender.post("filter", {"Pod": new, "NodeNames": ["a", "b"]}).json()["NodeNames"])

    assert passing() == {"a", "b"}
    plane.start_pods()
    until(lambda: passing() == {"a"})


@pytest.mark.parametrize("model", [Stock, MostAllocated])
def test_the_simulator_scores_as_kube_scheduler_does(plane, rig, model):
    """Replicas come one at a time, and each must go to a node that the model puts first."""
    random, zones = Random(1), ["a"] * 5 + ["b"] * 2 + ["c", None]
    nodes = [node(f"{zone}-{index}".lower(), zone=zone, cpu=random.choice([8, 16])) for index, zone in enumerate(zones)]
    names = [one["metadata"]["name"] for one in nodes]
    old = [pod(f"old-{on}", cpu=random.randint(0, 5), memory=f"{random.randint(1, 60)}Gi", on=on) for on in names]
    plane.create(*nodes, *old, deployment("web", 0, cpu="300m", memory="2Gi"))
    rig.enter_context(plane.controller_manager())
    strategy = {"type": "MostAllocated" if model is MostAllocated else "LeastAllocated"}
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}
    config = rig.release.scheduler_config("") | {"extenders": [], "leaderElection": {"leaderElect": False}}
    rig.enter_context(plane.scheduler(config | {"profiles": [{"pluginConfig": [fit]}]}))
    world, before = World(*nodes, *old), Counter()
    for count in range(1, 25):
        plane.patch(deployment("web", 0), {"spec": {"replicas": count}})
        placed(rig, "web", count)
        ((chosen, _),) = (rig.nodes("web") - before).items()
        before[chosen] += 1
        (replica,) = pods(f"web-{count}", 1, cpu="300m", memory="2Gi", meta=owned_by("ReplicaSet", "web"))
        scores = model(world.cluster, random, HostPorts()).scores(world.record(replica), world.offer(names)[1])
        assert scores[names.index(chosen)] == scores.max(), (count, chosen, dict(zip(names, scores, strict=True)))
        world.bind(replica, chosen)

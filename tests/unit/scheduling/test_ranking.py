"""Spread, devices and packing."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.scheduling.context import SchedulingContext
from extender.scheduling.evaluation import evaluate
from tests.support import build
from tests.support.build import node, owned_by, pod, pods, policy, reading, unit
from tests.support.world import World

GPU = "nvidia.com/gpu"
PACK = {"strategy": "pack"}


def replicas(count, revision="v1", name="web", **options):
    labels = {"app": name, "pod-template-hash": revision}
    return pods(f"{name}-{revision}", count, labels, meta=owned_by("ReplicaSet", f"{name}-{revision}"), **options)


def zoned(per_zone, zones="abc", **options):
    return [node(f"{zone}{index}", zone=zone, **options) for zone in zones for index in range(per_zone)]


def zones_of(placed):
    return sorted(Counter(name[0] for name in placed.elements()).values())


def with_limits(one, **limits):
    one["spec"]["containers"][0]["resources"]["limits"] = limits
    return one


@given(st.integers(1, 5), st.integers(1, 20), st.sampled_from([0, 1, 2, 16]), st.randoms())
def test_replicas_stay_even_on_cool_nodes_however_late_the_bindings(per_zone, count, shortlist, random):
    nodes = zoned(per_zone)
    world = World(
        *nodes, *(reading(one["metadata"]["name"], random.randint(0, 4)) for one in nodes), shortlist=shortlist
    )
    placed, unbound = Counter(), []
    for one in replicas(count, cpu="10m"):
        scores = world.scores(one, world.filter(one))
        chosen = max(scores, key=scores.get)
        placed[chosen] += 1
        unbound.append((one, chosen))
        while unbound and random.random() < 0.4:
            world.bind(*unbound.pop(random.randrange(len(unbound))))
    assert max(placed.values()) == -(-count // len(nodes))
    assert max(zones_of(placed)) == -(-count // 3)


def test_a_new_revision_and_the_successors_of_terminating_pods_spread_afresh():
    world = World(*zoned(2), *replicas(4, "v1", on="a0"), *replicas(2, "v2", on="b0"))
    for name in ("web-v2-0", "web-v2-1"):
        world.terminate(name)
    assert zones_of(world.place_all(replicas(5, "v2")[2:])) == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "spreads"),
    [
        ({"meta": owned_by("StatefulSet", "db")}, True),
        ({"meta": owned_by("StrimziPodSet", "kafka")}, True),
        ({"labels": {"app.kubernetes.io/name": "bare"}}, True),
        ({"labels": {"name": "bare"}}, True),
        ({}, False),
        ({"meta": owned_by("Job", "batch")}, False),
        ({"meta": owned_by("Workflow", "batch"), "restartPolicy": "Never"}, False),
    ],
)
def test_which_pods_are_replicas(options, spreads):
    world = World(node("idle"), node("busy"), reading("idle", 0), reading("busy", 5))
    assert len(world.place_all(pods("p", 2, **options))) == 1 + spreads


def test_an_operators_pods_are_replicas_even_with_an_owner_each():
    members = [pod(name, {"app": "db", "member": name}, meta=owned_by("Member", name)) for name in "pqr"]
    assert zones_of(World(*zoned(1), reading("b0", 5), reading("c0", 5)).place_all(members)) == [1, 1, 1]


def test_a_pod_that_returns_unbound_with_a_volume_tries_the_other_zones_and_then_the_other_nodes():
    world = World(*zoned(2), *(reading(name, 5) for name in ("a1", "b0", "b1", "c0", "c1")))
    tries = []
    for _ in range(6):
        passing = world.filter(pod("p", pvcs=["disk"]))
        assert world.scores(pod("p", pvcs=["disk"]), passing)[passing[0]] == 10
        tries.append(passing[0])
    assert (len({name[0] for name in tries[:3]}), len(set(tries))) == (3, 6)
    assert {world.filter(pod("no-volume"))[0] for _ in range(3)} == {"a0"}


def test_units_cache_tiers_and_thresholds_come_before_spread():
    pools = node("a", {"pool": "a"}, zone="a"), node("b", {"pool": "b"}, zone="b")
    assert World(*pools, policy(unit("a"), unit("b"))).place_all(replicas(3)) == {"a": 3}
    cached = node("a", build.cached("data"), zone="a"), node("b", zone="b"), build.pvc("data")
    assert World(*cached).place_all(replicas(3, pvcs=["data"])) == {"a": 3}
    hot = World(*pools, reading("a", 1), reading("b", 8), load={"thresholds": {"cpu": 70}})
    assert hot.place_all(replicas(3)) == {"a": 3}


@pytest.mark.parametrize("shortlist", [1, 16])
def test_of_equally_busy_nodes_the_less_requested_comes_first(shortlist):
    world = World(node("requested"), node("idle"), pod("old", cpu=9, on="requested"), shortlist=shortlist)
    world.add(reading("requested", 2), reading("idle", 2))
    assert {world.passing(one)[0] for one in pods("p", 10)} == {"idle"}


def test_devices_are_packed_through_claims_and_the_tightest_fit_wins():
    world = World(*zoned(2, extra={GPU: "8"}), node("small", extra={GPU: "2"}))
    jobs = [with_limits(one, **{GPU: "1"}) for one in pods("p", 10, meta=owned_by("Job", "train"))]
    firsts = [world.filter(one)[0] for one in jobs]
    assert firsts[:2] == ["small"] * 2
    assert len(set(firsts[2:])) == 1


def test_a_pod_that_needs_no_device_keeps_off_its_nodes_unless_it_must_spread():
    world = World(node("gpu", extra={GPU: "8"}), node("plain"), reading("gpu", 0), reading("plain", 5))
    assert world.passing(pod("p")) == ["plain", "gpu"]
    assert world.place_all(replicas(2)) == {"plain": 1, "gpu": 1}


def test_devices_neither_fill_an_overloaded_node_nor_are_packed_where_there_are_plenty():
    world = World(*zoned(1, extra={"rdma/hca": "1000"}), node("plain"), reading("plain", 9.5))
    assert world.place_all(pods("p", 6)) == {"a0": 2, "b0": 2, "c0": 2}
    users = [with_limits(one, **{"rdma/hca": "1"}) for one in pods("q", 6)]
    assert world.place_all(users) == {"a0": 2, "b0": 2, "c0": 2}


@pytest.mark.parametrize(
    "resource", ["example.com/own", "vpc.amazonaws.com/pod-eni", "alibabacloud.com/reclaimed-cpu", "hugepages-2Mi"]
)
def test_what_is_no_device_is_neither_packed_nor_avoided(resource):
    nodes = node("idle", extra={resource: "90"}), node("busy", extra={resource: "9"}), node("plain")
    world = World(*nodes, reading("idle", 0), reading("busy", 5), reading("plain", 3), devices={"ignore": ["*/own"]})
    assert world.passing(pod("p"))[0] == world.passing(with_limits(pod("p"), **{resource: "1"}))[0] == "idle"


@pytest.mark.parametrize(
    ("target", "counts"), [(55, [2, 6, 6]), ({"cpu": 35}, [2, 4, 4, 4]), ({"memory": 15}, [2] * 7)]
)
def test_pack_fills_a_node_to_the_target_before_it_opens_another(target, counts):
    world = World(*zoned(8, "a"), load=PACK | {"target": target})
    firsts = Counter(world.filter(one)[0] for one in pods("p", 14, cpu=1, memory="10Gi"))
    assert sorted(firsts.values()) == counts


def test_pack_prefers_a_node_in_use_to_one_with_only_daemons_and_the_coolest_when_all_are_full():
    old = pod("agent", on="empty", meta=owned_by("DaemonSet", "agent")), pod("old", on="used")
    world = World(node("empty"), node("used"), *old, reading("empty", 3), reading("used", 1), load=PACK)
    assert world.passing(pod("p")) == ["used", "empty"]
    world.wait(600)
    world.add(reading("empty", 6), reading("used", 8))
    assert world.passing(pod("p")) == ["empty", "used"]


def test_pack_keeps_zones_even_and_replicas_apart_on_nodes_that_stay():
    busy = {"a0": 4, "a1": 3, "b0": 4, "b1": 3, "c0": 4}
    old = [pod(f"old-{name}", on=name) for name in busy]
    world = World(*zoned(3), *old, *(reading(name, cores) for name, cores in busy.items()), load=PACK)
    assert world.place_all(replicas(6)) == {"a0": 1, "a1": 1, "b0": 1, "b1": 1, "c0": 2}


@pytest.mark.parametrize(("shortlist", "length"), [(0, 6), (1, 1), (4, 4), (16, 6)])
def test_filter_returns_no_more_than_the_shortlist(shortlist, length):
    world = World(*zoned(2), node("full", ips=0), shortlist=shortlist)
    assert (len(world.passing(pod("p"))), world.passing(pod("p"), ["full"])) == (length, [])


def test_ties_fall_differently_for_each_pod():
    world = World(*zoned(1))
    assert {world.passing(one)[0] for one in pods("p", 30)} == {"a0", "b0", "c0"}


@pytest.mark.parametrize(("cores", "best"), [(2, "plain"), (8, "cache")])
def test_a_pod_with_no_dataset_avoids_a_cache_node_only_by_a_margin(cores, best):
    world = World(node("cache", build.cached("data")), node("plain"), reading("cache", 1), reading("plain", cores))
    assert world.passing(pod("p"))[0] == best


def test_a_check_of_the_limits_alone_runs_no_scorer():
    world = World(node("n"))
    context = SchedulingContext(
        world.cluster, world.record(pod("p")), world.offer(None)[1], world.now, limits_only=True
    )
    assert evaluate(context).ranking.steps == []

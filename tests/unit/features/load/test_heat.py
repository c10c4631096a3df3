"""Heat, overload and doubt, against kube-scheduler's scores."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import build
from tests.support.build import PREFERRED, node, owned_by, pod, pods, reading, stamp
from tests.support.world import START, World

PREFERS_A = {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": build.is_in(build.ZONE, "a")}]}}
LONG_AGO = {"creationTimestamp": stamp(START - 3600)}


def replicas(count, **options):
    return pods("web", count, {"app": "web"}, meta=owned_by("ReplicaSet", "web"), **options)


def zones(cores, per_zone=1, **config):
    names = [f"{zone}{index}" for zone in cores for index in range(per_zone)]
    return World(
        *(node(name, zone=name[0]) for name in names), *(reading(name, cores[name[0]]) for name in names), **config
    )


def by_zone(placed):
    return Counter(name[0] for name in placed.elements())


def with_limit(one, cpu):
    one["spec"]["containers"][0]["resources"]["limits"] = {"cpu": cpu}
    return one


@given(st.lists(st.floats(0, 10), min_size=2, max_size=6, unique=True))
def test_heat_is_nothing_up_to_half_a_node_and_never_falls(loads):
    cores = {chr(ord("a") + index): round(load, 3) for index, load in enumerate(sorted(loads))}
    heat = [*zones(cores).points(pod("p"), "heat").values()]
    assert heat == sorted(heat, reverse=True)
    assert all(
        -200 <= points <= 0 and (load > 5.4 or points == 0) for points, load in zip(heat, cores.values(), strict=True)
    )


def test_a_hot_zone_gets_no_replica():
    assert by_zone(zones({"a": 9, "b": 3, "c": 3}, 4).place_all(replicas(18))) == {"b": 9, "c": 9}


def test_among_cool_nodes_load_only_breaks_ties():
    assert by_zone(zones({"a": 4, "b": 0, "c": 0}, 4).place_all(replicas(12))) == dict.fromkeys("abc", 4)


@pytest.mark.parametrize(("cores", "zone"), [(4, "a"), (7, "a"), (8.5, "a"), (9.5, "b")])
def test_a_pods_own_preference_gives_way_last(cores, zone):
    assert by_zone(zones({"a": cores, "b": 0}, 3).place_all(replicas(3, affinity=PREFERS_A))) == {zone: 3}


def test_estimates_alone_never_overrule_a_preference():
    """Their limits would fill the zone several times over."""
    jobs = [with_limit(one, "4") for one in pods("p", 20, affinity=PREFERS_A)]
    assert by_zone(zones({"a": 1, "b": 0}, 2).place_all(jobs)) == {"a": 20}


def test_neither_packing_nor_a_cache_node_nor_a_device_overrules_a_preference():
    preferred = node("a0", build.cached("data"), zone="a", extra={"nvidia.com/gpu": "1"})
    others = node("b0", zone="b"), pod("old", on="b0"), reading("a0", 0), reading("b0", 4)
    assert World(preferred, *others, load={"strategy": "pack"}).best(pod("p", affinity=PREFERS_A)) == "a0"


@pytest.mark.parametrize("owners", [1, 20])
def test_a_burst_with_no_history_does_not_pile_onto_the_coolest_node(owners):
    cores = {f"n{index}": 2.7 if index else 0.8 for index in range(10)}
    world = World(*(node(name, cpu=8) for name in cores), *(reading(name, used) for name, used in cores.items()))
    placed = world.place_all(pod(f"p{index}", meta=owned_by("Job", f"j{index % owners}")) for index in range(20))
    assert max(used + 0.5 * placed[name] for name, used in cores.items()) <= 2.7 + 0.5 * 2  # stock's hottest


def test_a_small_image_does_not_draw_a_whole_burst():
    held = node("held", cpu=8)
    held["status"] = held["status"] | {"images": [{"names": ["example:latest"], "sizeBytes": 2**27}]}
    world = World(held, node("other", cpu=8), reading("held", 1), reading("other", 1))
    assert world.place_all(pods("p", 16, meta=owned_by("Job", "j"))) == {"held": 8, "other": 8}


def test_doubt_ends_once_readings_cover_the_pods():
    world = World(
        node("a"),
        reading("a", 0),
        *(pod(f"p{index}", on="a", meta={"creationTimestamp": stamp(START)}) for index in range(12)),
    )
    assert world.points(pod("next"), "heat")["a"] < 0
    world.wait(400)
    world.add(reading("a", 1))
    assert world.points(pod("next"), "heat") == {"a": 0}


@pytest.mark.parametrize("strategy", ["spread", "pack"])
@pytest.mark.parametrize("last_reading", [None, 1, 9.5])
def test_a_node_never_looks_better_for_losing_its_reading(last_reading, strategy):
    world = World(node("lost"), node("read"), load={"strategy": strategy})
    world.add(*(pod(name, on=name, meta=LONG_AGO) for name in ("lost", "read")))
    world.add(*([] if last_reading is None else [reading("lost", last_reading)]))
    world.wait(600)
    world.add(reading("read", 4))
    assert world.best(pod("p")) == "read"


def test_a_new_node_is_used_before_its_first_reading():
    new = node("new")
    new["metadata"]["creationTimestamp"] = stamp(START - 20)
    world = World(new, node("old"), reading("old", 4.5))
    assert world.place_all(pods("p", 3)) == {"new": 3}


def test_with_no_readings_requests_weigh_no_more_than_under_stock():
    world = World(node("half"), node("full"), pod("a", cpu=4.9, on="half"), pod("b", cpu=9.9, on="full"))
    assert world.points(pod("p", cpu="10m"), "heat") == {"half": 0, "full": -97}


@pytest.mark.parametrize(("weights", "is_hot"), [({"cpu": 1, "memory": 1}, True), ({"cpu": 1}, False)])
def test_memory_is_heat_too_unless_it_has_no_weight(weights, is_hot):
    world = World(node("a"), reading("a", 1, "98Gi"), load={"weights": weights})
    assert [world.points(pod("p"), share)["a"] < -150 for share in ("heat", "overload")] == [is_hot] * 2


@pytest.mark.parametrize(("cores", "best"), [(7, "plain"), (9.5, "gpu")])
def test_a_node_that_we_shun_gains_nothing_by_being_cool(cores, best):
    world = World(node("gpu", extra={"nvidia.com/gpu": "1"}), node("plain"), reading("gpu", 0), reading("plain", cores))
    assert world.best(pod("p")) == best


@pytest.mark.parametrize("resource", ["tke.cloud.tencent.com/eni-ip", "example.com/pod-ip", "example.com/anything"])
def test_no_resource_is_packed_onto_an_overloaded_node(resource):
    def asking(name, **options):
        one = pod(name, **options)
        one["spec"]["containers"][0]["resources"]["limits"] = {resource: "1"}
        return one

    nodes = (node(name, extra={resource: "45"}) for name in ("hot", "idle"))
    assert World(*nodes, asking("old", on="hot"), reading("hot", 9.5), reading("idle", 0)).best(asking("p")) == "idle"


def test_the_room_of_an_outgoing_revision_is_as_good_as_free():
    def replica(name, revision, **options):
        meta = owned_by("ReplicaSet", f"web-{revision}") | LONG_AGO
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        return pod(name, {"pod-template-hash": revision}, meta=meta, status=ready, **options)

    world = World(node("a"), node("b"), replica("old", "v1", on="a"), reading("a", 5), reading("b", 4))
    assert world.best(replica("new", "v2")) == "b"
    world.add(build.pod_reading("old", 2))
    assert world.best(replica("new", "v2")) == "a"


def test_a_stuck_rollout_frees_the_room_of_one_pod_only():
    def replica(name, revision, **options):
        meta = owned_by("ReplicaSet", f"web-{revision}") | LONG_AGO
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        return pod(name, {"pod-template-hash": revision}, meta=meta, status=ready, **options)

    old = [replica(f"old-{index}", "v1", on="a") for index in range(4)]
    world = World(node("a"), node("b"), *old, reading("a", 8), reading("b", 3))
    world.add(*(build.pod_reading(f"old-{index}", 2) for index in range(4)))
    assert world.best(replica("new", "v2")) == "b"


def test_generous_limits_do_not_cost_a_workload_its_spread():
    world = zones({"a": 4, "b": 1, "c": 1})
    assert by_zone(world.place_all(with_limit(one, "2") for one in replicas(6))) == dict.fromkeys("abc", 2)


def test_the_one_cool_node_does_not_get_most_replicas():
    placed = zones({"a": 0, "b": 7.5, "c": 7.5, "d": 7.5}).place_all(replicas(6))
    assert placed["a0"] == max(placed.values()) <= 3


def test_a_large_image_gives_way_once_its_node_fills():
    held = node("held", cpu=64)
    held["status"] = held["status"] | {"images": [{"names": ["example:latest"], "sizeBytes": 2**29}]}
    world = World(held, node("other", cpu=64), reading("held", 1), reading("other", 1))
    placed = world.place_all(with_limit(one, "4") for one in pods("p", 8, cpu="4", meta=owned_by("Job", "j")))
    assert placed["held"] > placed["other"] > 0


def test_devices_are_not_packed_onto_a_full_node():
    def asking(name, **options):
        one = pod(name, **options)
        one["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "1"}
        return one

    nodes = (node(name, extra={"nvidia.com/gpu": "8"}) for name in ("begun", "empty"))
    world = World(*nodes, asking("old", on="begun", meta=LONG_AGO), reading("begun", 7), reading("empty", 0))
    assert world.best(asking("p")) == "begun"
    world.wait(600)
    world.add(reading("begun", 9.4), reading("empty", 0))
    assert world.best(asking("p")) == "empty"


def test_under_equal_load_an_image_keeps_its_lead_on_a_smaller_node():
    held = node("held", cpu=8)
    held["status"] = held["status"] | {"images": [{"names": ["example:latest"], "sizeBytes": 2**27}]}
    old = pod("old", cpu=2, on="held", meta=LONG_AGO)
    world = World(held, old, node("other", cpu=64), reading("held", 2), reading("other", 16))
    assert world.points(pod("p", cpu=1), "crowding") == {"held": 0, "other": 0}

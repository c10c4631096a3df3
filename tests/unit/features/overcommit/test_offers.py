import asyncio
from random import Random

import pytest

from extender.features.overcommit.batch_room import NO_ROOM, NOTHING_NEW
from extender.features.overcommit.controller import most_urgent
from extender.features.overcommit.offers import MARK
from extender.features.slo_config import KOORDINATORS_CRD, SloConfig
from extender.scheduling import fit
from tests.support.batch import CPU, KOORDINATOR, Colocated, batch_pod, config_map, slo_config
from tests.support.build import node, pod, virtual_node


def offering(*manifests, cores=2, **config):
    world = Colocated(node("a"), *manifests, **config).read(a=(cores, 15))
    world.publish()
    world.wait(6)
    return world


def test_the_offer_is_the_threshold_less_the_use_and_the_reserve():
    reserved = node("b")
    reserved["status"]["allocatable"] = reserved["status"]["capacity"] | {"cpu": "9", "memory": "95Gi"}
    world = Colocated(node("a"), reserved, node("hot"), node("unread"), virtual_node())
    assert world.read(a=(2, 15), b=(2, 15), hot=(7, 70), virtual=0).publish() == {"a", "b"}
    assert [*map(world.offer_of, world.nodes)] == [(4.5, 50), (3.5, 45), None, None, None]


def test_a_peak_is_remembered_and_fades_also_through_a_failover():
    world = offering(cores=5)
    for _ in range(10):
        world.read(a=(1, 15)).publish()
    assert world.offer_of("a")[0] < 2.5
    successor = Colocated(world.nodes["a"]).read(a=(1, 15))
    successor.publish()
    assert successor.offer_of("a")[0] < 2.5
    for _ in range(180):
        world.read(a=(1, 15)).publish()
    assert world.offer_of("a")[0] > 4.9


def test_only_a_real_change_is_written():
    world, random = offering(), Random(1)
    assert not any(world.read(a=(round(random.uniform(1.8, 2.2), 3), 15)).publish() for _ in range(100))


def test_a_round_takes_a_fifth_of_the_write_budget_and_falling_offers_come_first():
    names = [f"n{index}" for index in range(20)]
    world = Colocated(*map(node, names), api={"writesPerSecond": 1}).read(n0=2)
    world.publish()
    world.read(**dict.fromkeys(names, 0) | {"n0": 4})
    due = asyncio.run(most_urgent(world.cluster, world.now))
    assert (len(due), due[0].node) == (6, "n0")


def test_a_new_service_counts_before_any_reading_shows_it():
    world = offering()
    world.place(pod("web", cpu=4))
    assert world.publish() and world.offer_of("a")[0] == 1.1


def test_with_stale_readings_nothing_new_is_offered_and_what_is_bound_or_reserved_stays():
    world = offering(batch_pod("bound", 1, 2, on="a"))
    assert world.filter(batch_pod("reserved", 0.5, 1)) == ["a"]
    world.now += 181
    assert world.statuses(batch_pod("new")) == {"a": NOTHING_NEW}
    assert world.publish() and world.offer_of("a") == (1.5, 3)


def test_a_node_that_is_taken_out_takes_no_pod_in_place_of_one_that_ends():
    world = offering(batch_pod("one", on="a"), batch_pod("two", on="a"))
    world.add(slo_config(colocation={"enable": False}))
    world.publish()
    world.delete("one")
    assert (world.offer_of("a"), world.allowed(batch_pod("next"))) == ((2, 2), set())


def test_memory_that_a_batch_pod_uses_beyond_its_request_is_not_offered_again():
    world = Colocated(node("a"), batch_pod("large", 1, 2, on="a"))
    for _ in range(8):
        world.read(a=(1, 40), pods={"large": (1, 40)})
    world.publish()
    assert world.offer_of("a")[1] < 28


def test_a_raise_waits_for_the_kubelet_and_a_cut_holds_before_it_lands():
    world = Colocated(node("a")).read(a=2)
    world.publish()
    assert world.statuses(batch_pod("p")) == {"a": NO_ROOM}
    assert world.read(6, a=2).allowed(batch_pod("p")) == {"a"}
    world.offers.patch("a", (500, 2**40), world.now)
    assert world.statuses(batch_pod("p")) == {"a": NO_ROOM}
    assert world.read(71, a=2).allowed(batch_pod("p")) == {"a"}


@pytest.mark.parametrize("seed", range(30))
def test_no_offer_is_ever_below_what_is_bound_however_late_our_writes_land(seed):
    world, random, late, bound, reserved = offering(load={"window": "10s"}), Random(seed), [], {}, []
    for step in range(150):
        match random.choice(["read", "write", "land", "filter", "filter", "bind", "end"]):
            case "read":
                world.read(random.choice([1, 6, 20]), a=random.choice([0, 0, 0, 3, 6]))
            case "write":
                changes = filter(None, world.offers.changes(world.now))
                late += [(world.now, world.offers.patch("a", one.spare, world.now)) for one in changes]
            case "land" if late:
                sent_at, patch = late.pop(random.randrange(len(late)))
                if world.now < sent_at + 60:
                    world.land("a", patch)
            case "filter":
                one = batch_pod(f"p{step}", random.choice([0.5, 1, 2]))
                if len(fit.feasible_rows(world.cluster, world.record(one))) and world.filter(one):
                    reserved.append(one)
            case "bind" if reserved and world.allowed(one := reserved.pop(0)):
                world.bind(one, "a")
                bound[one["metadata"]["name"]] = world.record(one).resources.batch[0] / 1000
            case "end" if bound and random.random() < 0.4:
                world.delete(bound.popitem()[0])
        assert (world.offer_of("a") or [0])[0] >= sum(bound.values())


def test_switched_off_a_node_offers_just_what_is_bound_until_its_last_batch_pod_ends():
    pods = batch_pod("one", 1, 1, on="a"), batch_pod("two", 2, 2, on="a")
    world = Colocated(offering().nodes["a"], *pods, enabled=False)
    assert world.statuses(batch_pod("new")) == {"a": NOTHING_NEW}
    assert (world.publish(), world.offer_of("a"), world.publish()) == ({"a"}, (3, 3), set())
    world.delete("two")
    assert (world.publish(), world.offer_of("a")) == ({"a"}, (1, 1))
    world.delete("one")
    world.publish()
    assert world.nodes["a"] | {"metadata": None} == node("a") | {"metadata": None}
    assert world.nodes["a"]["metadata"]["annotations"] == {}


def test_what_koordinator_or_another_installation_offers_is_left_alone():
    world = offering(KOORDINATOR)
    assert world.offer_of("a") is None
    ours = offering().nodes["a"]
    theirs = ours | {"status": {key: ours["status"][key] | {CPU: "777"} for key in ("capacity", "allocatable")}}
    for world in (Colocated(ours, KOORDINATOR), Colocated(theirs, enabled=False)):
        before = world.nodes["a"]["status"]
        assert world.publish() and not world.publish()
        assert (world.nodes["a"]["status"], MARK in world.nodes["a"]["metadata"]["annotations"]) == (before, False)
    assert not Colocated(ours, schedulerName="other").read(a=6).publish()


def test_nothing_new_is_offered_while_we_cannot_tell_whether_koordinator_runs():
    world = Colocated(node("a")).read(a=2)
    world.cluster[SloConfig].unread.add(KOORDINATORS_CRD)
    assert not world.publish()


ON_A = {"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "a"}}}


@pytest.mark.parametrize(
    ("colocation", "a", "b"),
    [
        ({"enable": True, "cpuReclaimThresholdPercent": 50, "degradeTimeMinutes": 15}, (3, 50), (3, 50)),
        ('\ufeff{"memoryReclaimThresholdPercent": "75", "enable": null}\r\n', (4.5, 60), (4.5, 60)),
        ({"enable": False}, None, None),
        ({"nodeConfigs": [ON_A | {"enable": True}]}, (4.5, 50), None),
        ({"enable": True, "nodeConfigs": [ON_A | {"cpuReclaimThresholdPercent": 80}]}, (6, 50), (4.5, 50)),
        ({"memoryCalculatePolicy": "request", "cpuCalculatePolicy": "maxUsageRequest"}, (2.5, 25), (4.5, 65)),
        ({"nodeConfigs": [{"nodeSelector": {"pool": "a"}, "enable": False}]}, None, None),
        ('{"enable": tru', None, None),
        ({"cpuReclaimThresholdPercent": 650}, None, None),
        ("[" * 5000, None, None),
    ],
)
def test_acks_config_map_applies_unchanged(colocation, a, b):
    world = Colocated(node("a"), node("b"), slo_config(colocation=colocation), pod("web", cpu=4, memory="40Gi", on="a"))
    world.read(600, a=(2, 15), b=(2, 15), pods={"web": (2, 15)}).publish()
    assert (world.offer_of("a"), world.offer_of("b")) == (a, b)
    assert bool(world.cluster.problems) == (a is None and colocation != {"enable": False})


def test_a_config_map_in_a_tenants_namespace_does_not_count():
    assert offering(config_map("shop/ack-slo-config", {"colocation-config": {"enable": False}})).offer_of("a")


def test_batch_pods_spread_by_the_room_that_is_left():
    world = Colocated(node("a"), node("b")).read(a=1, b=2)
    world.publish()
    world.wait(6)
    assert world.place_all(batch_pod(f"p{index}") for index in range(5)) == {"a": 3, "b": 2}
    assert world.place_all(batch_pod(f"q{index}") for index in range(5)) == {"a": 2, "b": 2, None: 1}

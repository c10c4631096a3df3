"""Batch pods give way to services, and count for nothing against them."""

from random import Random

import pytest

from extender.features.ips.limits import IpLimits
from extender.features.rebalance.heat import Heat
from extender.features.slo_config import AGENT_LABEL
from extender.moves.gate import Gate
from extender.moves.recent import Moves
from tests.support.batch import KOORDINATOR, Colocated, batch_pod, slo_config
from tests.support.build import UNSCHEDULABLE, budget, node, owned_by, pod, pvc, stamp
from tests.support.scene import READY
from tests.support.world import START

THRESHOLDS = {"load": {"thresholds": {"cpu": 50}}, "rebalance": {"enabled": True, "highThresholds": {"cpu": 50}}}


def job(name, cores=1, gib=1, age=0, meta=None, **options):
    meta = owned_by("Job", name) | {"creationTimestamp": stamp(START - age)} | (meta or {})
    return batch_pod(name, cores, gib, **{"on": "a", "meta": meta, "status": READY} | options)


@pytest.mark.parametrize("seed", range(10))
def test_whatever_batch_pods_do_between_polls_a_services_node_looks_as_it_would_without_them(seed):
    world, random, used = Colocated(node("a"), pod("web", on="a"), **THRESHOLDS), Random(seed), {}
    for _ in range(3):
        world.read(a=2.5, pods={"web": 2})
    heat = Heat(world.cluster)
    for step in range(100):
        if len(used) < 3 and random.random() < 0.3:
            world.add(job(f"j{step}", 2))
            used[f"j{step}"] = 0
        used = {name: random.choice([0, 2]) for name in used}
        whole = 2.5 + sum(used.values())
        world.wait(15)
        world.read(0, a=whole, pods={"web": 2} | used if step % 4 == 0 else None)
        if used and random.random() < 0.2:
            world.delete(used.popitem()[0])
        assert 2000 <= world.cluster.usage.latest[1, 0] <= 2500
        assert not world.decide(pod("new")).relaxed and not heat.sustained(world.now)


def test_a_services_own_spike_shows_at_once_and_with_overcommit_off_all_load_counts():
    for enabled, cores in ((True, 6), (False, 8)):
        world = Colocated(node("a"), pod("web", on="a"), job("j", 2), enabled=enabled)
        world.read(a=3, pods={"web": 1, "j": 2}).read(a=8)
        assert world.cluster.usage.latest[1, 0] == 1000 * cores


def test_the_rebalancer_moves_no_batch_pod_and_no_node_is_kept_for_one():
    world = Colocated(node("a"), job("j"), **THRESHOLDS)
    gate = Gate(world.cluster, {"default-scheduler"}, "Rebalanced", world.now)
    assert "Batch pod" in gate.objection(world.cluster.pods["default/j"], world.now)
    assert world.cluster.nodes.reschedulable.sum() == 0


def test_a_batch_pod_preempts_only_batch_pods_whatever_its_priority():
    world = Colocated(node("a"), node("b"), pod("web", on="a"), job("j", on="b"))
    assert world.victims(batch_pod("p", priority=5000), {"a": ["web"], "b": ["j"]}) == {"b": ["j"]}
    assert world.victims(batch_pod("q", priority=5000), {"a": ["web"]}) == {}


def test_when_services_stay_busy_the_youngest_go_and_no_more_than_it_takes():
    world = Colocated(node("a"), pod("web", on="a"), *(job(f"j{age}", age=age) for age in range(4)))
    busy = {"web": 5.2} | {f"j{age}": 1 for age in range(4)}
    assert world.read(a=9.2, pods=busy).evictions() == []
    assert world.read(a=9.2, pods=busy).evictions() == ["j0", "j1"]
    assert world.evictions() == []
    world.delete("j0")
    world.terminate("j1")
    assert world.evictions() == [] and not world.cluster[Moves].recent


@pytest.mark.parametrize(("before", "after", "size"), [((1, 5), (7, 5), (1, 1)), ((1, 5), (1, 60), (0.1, 11))])
def test_a_queue_of_batch_pods_does_not_refill_the_room_that_services_have_taken_back(before, after, size):
    world, running, evicted = Colocated(node("a"), pod("web", on="a")), set(), []
    for step in range(120):
        web = before if step < 10 else after
        whole = tuple(round(own + len(running) * each, 1) for own, each in zip(web, size, strict=True))
        world.read(15, a=whole, pods={"web": web} | dict.fromkeys(running, size))
        evicted += (gone := world.evictions())
        for name in gone:
            world.delete(name)
            running.remove(name)
        if world.offer_of("a") and world.passing(new := job(f"j{step}", *size, on=None)):
            world.add(new | {"spec": new["spec"] | {"nodeName": "a"}})
            running.add(f"j{step}")
        world.publish()
    assert 3 <= len(evicted) <= 5


def test_under_the_agents_quota_a_batch_pod_that_starves_is_sent_on():
    for labels, evicted in (({AGENT_LABEL: "true"}, ["j"]), ({}, [])):
        world = Colocated(node("a"), pod("web", on="a"), pod("agent", labels, on="a"), job("j", 2))
        assert [world.read(a=7.55, pods={"web": 7.5, "j": 0.05}).evictions() for _ in range(3)] == [[], [], evicted]


def test_without_pod_metrics_wide_limits_hide_no_service_and_beside_koordinator_nothing_is_hidden():
    for others, cores in (([], 7), ([KOORDINATOR], 10)):
        world = Colocated(node("a"), *(job(name, 1, limit=4) for name in "xyz"), *others).read(a=10)
        assert world.cluster.usage.latest[1, 0] == 1000 * cores


def test_a_batch_pod_is_not_killed_for_using_idle_cycles():
    world = Colocated(node("a"), pod("web", on="a"), job("j", 1, limit=10))
    assert not any(world.read(a=10, pods={"web": 2, "j": 8}).evictions() for _ in range(10))


@pytest.mark.parametrize(
    ("others", "gib", "evicted"),
    [
        ([], 84, []),
        ([], 86, ["large"]),
        ([slo_config(resource_threshold={"clusterStrategy": {"enable": True}})], 71, ["large"]),
        ([slo_config(resource_threshold={"clusterStrategy": {"enable": False}})], 71, []),
        ([slo_config(colocation={"memoryReclaimThresholdPercent": 80})], 90, []),
        ([KOORDINATOR], 99, []),
    ],
)
def test_for_memory_the_largest_goes_at_once(others, gib, evicted):
    world = Colocated(node("a"), job("small", gib=10), job("large", gib=20, age=99), *others)
    assert world.read(a=(1, gib), pods={"small": (0, 5), "large": (0, 15)}).evictions() == evicted


def test_the_gate_spares_those_that_opt_out_or_have_a_budget_but_not_those_with_files_or_no_owner():
    out = job("out", gib=40, meta={"annotations": {"scheduler-extender/evict": "false"}})
    kept = job("kept", gib=30)
    kept["metadata"]["labels"]["app"] = "kept"
    bare = job("bare", gib=10, meta={"ownerReferences": []}, volumes=[{"name": "files", "emptyDir": {}}])
    world = Colocated(node("a"), out, kept, bare, budget("kept", {"app": "kept"})).read(a=(1, 90))
    assert [world.evictions() for _ in range(3)] == [[], ["bare"], []]


def test_a_stale_reading_evicts_nobody():
    world = Colocated(node("a"), job("j", gib=20)).read(a=(1, 99))
    world.wait(200)
    assert world.evictions() == []


def waiting(name="api", **options):
    return pod(name, status=UNSCHEDULABLE, **options)


@pytest.mark.parametrize("size", [{"ips": 3}, {"extra": {"pods": "3"}}])
def test_a_service_that_lacks_only_an_ip_or_a_slot_gets_one_and_no_batch_pod_takes_it(size):
    world = Colocated(
        node("a", **size), pod("web", on="a"), job("old", age=9, priority=5000), job("new", priority=5000)
    )
    world.add(waiting())
    assert (world.evictions(), world.evictions()) == (["new"], [])
    world.delete("new")
    world.wait(60)
    assert (world.place(batch_pod("next", priority=5000)), world.place(waiting())) == (None, "a")


@pytest.mark.parametrize(
    "manifests",
    [
        [waiting(cpu=11)],
        [waiting(nodeSelector={"disk": "ssd"})],
        [waiting(pvcs=["data"])],
        [waiting(schedulerName="theirs")],
        [waiting(), node("b")],
        [pod("api", status=UNSCHEDULABLE | {"nominatedNodeName": "a"})],
        [batch_pod("other", status=UNSCHEDULABLE)],
    ],
)
def test_nobody_is_killed_for_a_pod_that_it_would_not_help(manifests):
    assert Colocated(node("a", ips=1), job("j"), *manifests).evictions() == []


def test_for_a_service_with_a_volume_room_is_made_only_on_a_node_that_kube_scheduler_has_offered():
    world = Colocated(node("a", ips=1), node("b", ips=1), job("on-a"), job("on-b", on="b"), waiting(pvcs=["data"]))
    world.add(pvc("data", {}))
    assert world.filter(waiting(pvcs=["data"]), ["b"]) == []
    assert world.evictions() == ["on-b"]


def test_a_refused_eviction_holds_no_room():
    world = Colocated(node("a", ips=1), job("j"), waiting())
    assert world.evictions(refusing={"j"}) == [] and not world.cluster.reservations.open


def test_a_service_that_another_scheduler_has_bound_gets_the_ip_of_one_batch_pod():
    world = Colocated(node("a"), job("old", age=9), job("new"), pod("api", on="a", schedulerName="theirs"))
    world.cluster[IpLimits].events.record("default/api", world.now, world.now + 60, world.now + 60)
    world.wait(60)
    assert world.evictions() == ["new"]
    world.delete("new")
    world.wait(301)
    assert world.cluster[IpLimits].events.stuck() and world.evictions() == []

"""A reservation's life cycle, in memory."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.server.binder import MemoryBinder, NotBound
from extender.server.patience import Patience
from extender.server.wire import Binding
from extender.state.reservations.reservations import Stage
from tests.support import build
from tests.support.build import node, owned_by, pod, pods, policy, pool, stamp, unit
from tests.support.world import START, World

WEB = {"app": "web"}


def nominated(name, at, **spec):
    return pod(name, WEB, status={"nominatedNodeName": at}, **spec)


def provisioning(name, at):
    return build.pvc(name, {}) | {"metadata": {"name": name, "annotations": {build.SELECTED_NODE: at}}}


@pytest.mark.parametrize("limit", [{"ips": 1}, {"cap": 1}], ids=str)
@pytest.mark.parametrize(("priority", "passes"), [(0, False), (10, False), (11, True)])
def test_a_nominated_pod_holds_its_room_against_equal_and_lower_priorities(limit, priority, passes):
    world = World(*pool("a", 1, ips=limit.get("ips")), policy(unit("a", limit.get("cap"))))
    world.add(nominated("waits", "a-0", priority=10))
    assert bool(world.allowed(pod("other", WEB, priority=priority))) == passes
    world.add(pod("waits", WEB, priority=10))
    world.wait(1)
    assert world.allowed(pod("other", WEB))


def test_of_two_pods_nominated_for_one_ip_the_older_gets_it():
    both = [
        nominated(name, "a", meta={"creationTimestamp": stamp(START - age)}) for name, age in (("new", 1), ("old", 2))
    ]
    world = World(node("a", ips=1), *both)
    assert [bool(world.allowed(one)) for one in both] == [False, True]
    assert world.place(both[1]) == "a"


def test_a_nomination_that_can_never_be_met_holds_nothing():
    world = World(
        node("a", {"pool": "a"}, SufficientIP="False"), *pool("a", 1), policy(unit("a", 1)), nominated("p", "a")
    )
    assert world.filter(nominated("p", "a"), ["a"]) == []
    assert world.place(pod("other", WEB)) == "a-0"


def test_a_nomination_for_a_node_that_another_pod_has_taken_holds_nothing():
    world = World(*pool("a", 1), *pool("other", 1), policy(unit("a", 1)), nominated("p", "a-0"))
    assert world.filter(nominated("p", "a-0"), ["other-0"]) == []
    assert world.place(pod("next", WEB)) == "a-0"


@pytest.mark.parametrize(
    "volume", [{"persistentVolumeClaim": {"claimName": "p-data"}}, {"name": "data", "ephemeral": {}}]
)
def test_a_claim_narrows_to_the_node_of_its_new_volume(volume):
    world = World(*pool("a", 3, ips=1))
    assert len(world.filter(pod("p", volumes=[volume]))) == 3
    assert world.allowed(pod("other")) == set()
    world.add(provisioning("p-data", "a-1"))
    assert world.allowed(pod("other")) == {"a-0", "a-2"}


@pytest.mark.parametrize("stage", [Stage.BINDING, Stage.IN_DOUBT, Stage.BOUND])
def test_a_second_filter_call_cannot_replace_the_record_of_a_binding(stage):
    world = World(*pool("a", 2, ips=1))
    world.placer.reserve(world.record(pod("p")), "a-0", world.now).stage = stage
    assert world.filter(pod("p")) == world.preempt(pod("p"), {"a-1": []}) == []
    assert world.allowed(pod("other")) == {"a-1"}


@pytest.mark.parametrize("stage", [Stage.BINDING, Stage.IN_DOUBT])
def test_nor_can_a_second_bind_call(stage):
    world = World(*pool("a", 2, ips=1))
    world.placer.reserve(world.record(pod("p")), "a-0", world.now).stage = stage
    again = Binding(pod_name="p", pod_namespace="default", pod_uid="default/p", node="a-1")
    with pytest.raises(NotBound, match="in doubt"):
        asyncio.run(MemoryBinder(world.placer).bind(again))
    assert world.allowed(pod("other")) == {"a-1"}


def test_a_pod_that_is_known_to_be_deleted_gets_no_claim():
    world = World(node("a", ips=1), pod("gone"), pod("going", meta={"deletionTimestamp": stamp(START)}))
    world.cluster.is_watched = True
    world.delete("gone")
    assert world.filter(pod("gone")) == world.filter(pod("going")) == world.filter(pod("other")) == ["a"]


def test_a_node_that_is_not_known_yet_may_be_the_earlier_units():
    world = World(*pool("b", 1), policy(unit("a"), unit("b")))
    world.cluster.is_watched = True
    assert world.filter(pod("p", WEB), ["new", "b-0"]) == []
    assert world.filter(pod("plain"), ["new", "b-0"]) == ["b-0"]
    assert world.filter(pod("host", hostNetwork=True), ["new"]) == ["new"]


@pytest.mark.parametrize(("group", "fitting"), [({"workloadRef": {}}, 160), ({"schedulingGroup": {}}, 160), ({}, 85)])
def test_pods_that_are_all_filtered_before_any_binding_fit(group, fitting):
    world = World(*pool("a", 16, ips=10))
    assert sum(bool(world.filter(one)) for one in pods("p", 161, **group)) == fitting


def test_a_pod_waits_only_for_claims_in_its_own_way():
    world = World(*pool("a", 1), *pool("b", 1), node("c", ips=1), policy(unit("a", 1), unit("b")))
    world.filter(pod("seated", WEB))
    world.wait(5)
    world.filter(pod("on-b", WEB))
    world.filter(pod("on-c"), ["c"])
    assert world.decide(pod("next", WEB)).reservation_in_the_way(world.now - 1) is None
    assert world.decide(pod("next", WEB)).reservation_in_the_way(world.now - 6).pod.name == "seated"
    assert world.decide(pod("next"), ["c"]).reservation_in_the_way(world.now - 6).pod.name == "on-c"


@given(st.lists(st.floats(0, 2), max_size=200))
def test_the_waits_of_many_pods_do_not_add_up(gaps):
    patience, now, waited = Patience(1), 0.0, 0.0
    for gap in gaps:
        patience.spend(seconds := patience.allowance(now + gap))
        now, waited = now + gap + seconds, waited + seconds
    assert waited <= 1.001 + now / 10 + len(gaps) / 100


def test_preempt_keeps_to_a_required_cache_and_to_a_unit_that_is_waited_for():
    victims = {"near": ["v-near"], "far": ["v-far"]}
    scene = node("near", build.cached("data") | {"pool": "a"}), node("far", {"pool": "b"}), build.pvc("data")
    world = World(*scene, *(pod(f"v-{name}", on=name) for name in victims))
    assert world.preempt(pod("p", {"fluid.io/dataset.data.sched": "required"}, pvcs=["data"]), victims) == ["near"]
    world.add(policy(unit("a", 5), unit("b"), whenTryNextUnits={"policy": "ExceedMax"}))
    assert world.preempt(pod("q", WEB), {"far": ["v-far"]}) == []


def test_a_victim_that_our_watch_still_shows_is_not_a_reason_for_another():
    world = World(*pool("a", 2, ips=1), pod("v0", on="a-0"), pod("v1", on="a-1"))
    high = pod("high", priority=10)
    assert world.preempt(high, {"a-0": ["v0"]}) == ["a-0"]
    world.wait(1)
    assert world.filter(high, ["a-0"]) == world.preempt(high, {"a-1": ["v1"]}) == []
    world.wait(125)
    assert (world.filter(high, ["a-0"]), world.preempt(high, {"a-1": ["v1"]})) == ([], ["a-1"])


def test_the_cores_that_a_pod_preempted_for_stay_held_while_its_ip_cools():
    world = World(node("a", ips=1), pod("victim", cpu=10, on="a"), ip={"cooldown": "30s"})
    high = pod("high", cpu=8, priority=10)
    assert world.preempt(high, {"a": ["victim"]}) == ["a"]
    world.delete("victim")
    assert world.filter(high) == []  # and so kube-scheduler drops the nomination
    world.wait(20)
    rivals = {"cpu": 3}, {"cpu": 2}, {"cpu": 3, "priority": 11}
    assert [bool(world.allowed(pod("rival", hostNetwork=True, **one))) for one in rivals] == [False, True, True]


@pytest.mark.parametrize(("shown", "is_held"), [("9", True), ("10", True), ("11", False)])
def test_a_hold_outlasts_its_time_until_the_watch_shows_what_became_of_the_preemption(shown, is_held):
    def high(version):
        return pod("high", WEB, priority=10, meta={"resourceVersion": version})

    world = World(*pool("a", 2), policy(unit("a", 1)), pod("victim", WEB, on="a-0"), high(shown))
    assert world.preempt(high("10"), {"a-0": ["victim"]})
    world.wait(30)
    assert bool(world.cluster.reservations.nominated) == is_held
    world.wait(40)
    assert not world.cluster.reservations.nominated


@pytest.mark.parametrize(
    ("label", "owner", "borrows"),
    [
        ("pod-template-hash", ("ReplicaSet", "web-{}"), True),
        ("rollouts-pod-template-hash", ("ReplicaSet", "web-{}"), True),
        ("controller-revision-hash", ("CloneSet", "web"), True),
        ("controller-revision-hash", ("StatefulSet", "web"), False),
    ],
)
def test_every_controller_that_surges_may_borrow_a_seat(label, owner, borrows):
    def replica(revision, **more):
        meta = owned_by(owner[0], owner[1].format(revision)) | {"creationTimestamp": stamp(START - 60)}
        return pod(revision, WEB | {label: revision}, meta=meta, **more)

    world = World(*pool("a", 1), policy(unit("a", 1)), replica("old", on="a-0"))
    assert bool(world.allowed(replica("new"))) == borrows

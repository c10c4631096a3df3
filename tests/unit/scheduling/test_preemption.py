"""Whom we let kube-scheduler preempt, and for how long the room is held."""

import pytest

from tests.support.build import node, pod, policy, unit
from tests.support.world import World

URGENT = pod("urgent", priority=10)
NOMINATED = pod("urgent", priority=10, status={"nominatedNodeName": "a"})


def full_nodes(**config):
    """Each has one IP, which a pod of low priority holds."""
    return World(*(node(name, ips=1) for name in "ab"), *(pod(f"on-{name}", on=name) for name in "ab"), **config)


def is_held(world):
    return "default/urgent" in world.cluster.reservations.nominated


@pytest.mark.parametrize(("waited", "preempted"), [(149, []), (151, ["b"])])
def test_a_pod_awaits_its_victim_for_two_minutes_beyond_the_cool_down_before_it_preempts_again(waited, preempted):
    world = full_nodes(ip={"cooldown": "30s", "preempt": False})
    assert world.preempt(URGENT, {"a": ["on-a"]}) == ["a"]
    world.add(NOMINATED)
    world.terminate("on-a")
    assert not world.filter(NOMINATED)
    world.wait(waited)
    assert not world.filter(NOMINATED)
    assert world.preempt(NOMINATED, {"b": ["on-b"]}) == preempted


def test_two_pods_that_have_preempted_on_one_node_both_keep_their_room():
    world = World(node("a", ips=2), pod("x", on="a"), pod("y", on="a"))
    assert world.preempt(URGENT, {"a": ["x"]}) == world.preempt(pod("top", priority=20), {"a": ["y"]}) == ["a"]
    assert not world.filter(URGENT)
    assert is_held(world)


def test_a_pod_does_not_count_on_the_victims_of_one_that_may_yet_go_elsewhere():
    world = World(node("a", ips=2), node("b"), pod("x", on="a"), pod("y", on="a"), pod("z", on="b"))
    assert world.preempt(URGENT, {"a": ["x"]}) == ["a"]
    assert world.preempt(pod("top", priority=20), {"a": ["y"], "b": ["z"]}) == ["a", "b"]
    world.add(pod("intruder", on="a"))
    assert not world.filter(URGENT, ["a"])
    assert not is_held(world)


@pytest.mark.parametrize(
    ("change", "name", "stays"),
    [(World.terminate, "other", True), (World.delete, "victim", False), (World.delete, "other", True)],
)
def test_room_on_a_node_that_is_no_longer_offered_is_held_only_while_a_pod_is_to_leave_it(change, name, stays):
    world = World(node("a"), node("b", ips=1), pod("victim", on="a"), pod("other", on="a"), pod("on-b", on="b"))
    assert world.preempt(URGENT, {"a": ["victim"]}) == ["a"]
    world.add(NOMINATED)
    change(world, name)
    world.wait(10)
    assert not world.filter(NOMINATED, ["b"])
    assert is_held(world) == stays


def test_a_victim_that_is_still_on_its_way_to_the_node_frees_its_ip_too():
    world = World(node("a", ips=1))
    assert world.filter(pod("victim")) == ["a"]
    assert world.victims(URGENT, {"a": ["victim"]}) == {"a": ["victim"]}


def test_victims_are_added_on_the_node_where_the_highest_priority_among_them_is_lowest():
    priorities = {"a1": 1, "a2": 5, "b1": 3, "b2": 3}
    victims = (pod(name, on=name[0], priority=priority) for name, priority in priorities.items())
    world = World(node("a", ips=1), node("b", ips=1), *victims)
    assert world.victims(URGENT, {"a": ["a1"], "b": ["b1"]}) == {"b": ["b1", "b2"]}


@pytest.mark.parametrize(("offered", "kept"), [("a", ["a"]), ("b", [])])
def test_preemption_before_the_next_unit_takes_no_victim_in_that_next_unit(offered, kept):
    nodes = node("a", {"pool": "a"}, ips=1), node("b", {"pool": "b"})
    units = policy(unit("a"), unit("b"), preemptPolicy="BeforeNextUnit")
    world = World(*nodes, units, pod("on-a", on="a"), pod("on-b", on="b"), ip={"preempt": False})
    urgent = pod("urgent", {"app": "web"}, priority=10)
    assert not world.filter(urgent)
    assert world.preempt(urgent, {offered: [f"on-{offered}"]}) == kept

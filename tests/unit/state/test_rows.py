"""A node's row is reused, and must carry nothing over."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from extender.base.signals import Signal
from extender.state.nodes.columns import columns_of
from tests.support.build import node, pod, pod_reading, reading
from tests.support.world import World

CONFIG = {"ip": {"cooldown": "30s"}, "load": {"thresholds": {"cpu": 70}}}
EVENTS = {
    "pod": lambda world, name: world.add(pod(name, {"app": "web"}, on="old"), pod_reading(name, 1)),
    "claim": lambda world, name: world.filter(pod(name, {"app": "web"}), ["old"]),
    "delete": lambda world, name: world.delete(name),
    "reading": lambda world, _: world.add(reading("old", 9)),
    "lose": lambda world, _: world.cluster.remove_node("old", world.now),
    "wait": lambda world, _: world.wait(1),
}


def row_of(world, name):
    row = world.cluster.nodes.row_of[name]
    return [
        np.copy(column[row]).tolist() for table in world.tables() for column in columns_of(table) if column[row].any()
    ]


@given(st.lists(st.tuples(st.sampled_from(list(EVENTS)), st.sampled_from("pqr")), max_size=12), st.booleans())
def test_a_new_node_inherits_nothing(events, pods_go_first):
    world = World(node("old", ips=2, extra={"nvidia.com/gpu": "1"}), **CONFIG)
    for event, name in events:
        EVENTS[event](world, name)
    world.cluster.remove_node("old", world.now)
    for name in "pqr" * pods_go_first:
        world.delete(name)
    world.wait(0)
    assert not pods_go_first or "old" not in world.cluster.nodes.row_of
    world.add(node("new", ips=1))
    for _ in range(2):
        assert row_of(world, "new") == row_of(World(node("new", ips=1), **CONFIG), "new")
        assert not any(
            world.cluster.nodes.row_of["new"] in world.placer.rejections.feasible_of(one)
            for one in world.placer.rejections.by_uid.values()
        )
        for name in "pqr":
            world.delete(name)
        world.wait(31)
        world.cluster.usage.fade(world.now)


def test_a_claim_counts_against_a_node_that_returns_under_its_name():
    world = World(node("n", ips=1))
    assert world.filter(pod("first")) == ["n"]
    world.cluster.remove_node("n", world.now)
    world.add(node("other", ips=0), node("n", ips=1))
    world.wait(1)
    assert world.passing(pod("second")) == []


def test_every_subscriber_hears_an_event_for_as_long_as_it_listens():
    signal, first, second = Signal(), [], []
    signal.subscribe(first.append)
    with signal.subscribed(second.append):
        signal.emit(1)
    signal.emit(2)
    assert (first, second) == ([1, 2], [1])

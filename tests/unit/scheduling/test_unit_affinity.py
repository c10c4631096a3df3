"""A policy's units as node affinity."""

import pytest

from extender.kube.objects import NodeSelector, NodeSelectorTerm, Requirement
from extender.scheduling.unit_affinity import Note, also_requiring, due
from tests.support.build import node, pod, policy, unit
from tests.support.world import World

A, B, SSD = {"pool": "a"}, {"pool": "b"}, {"disk": "ssd"}


@pytest.mark.parametrize(
    ("new", "old", "reaches"),
    [
        ((A,), (A,), False),
        ((A,), (A, B), False),
        ((A | SSD,), (A,), False),
        ((A,), (), False),
        ((A, B), (A,), True),
        ((A,), (A | SSD,), True),
        ((), (A,), True),
    ],
)
def test_units_reach_beyond_others_if_they_may_select_a_node_that_those_do_not(new, old, reaches):
    assert Note(new).reaches_beyond(Note(old)) == reaches


def test_affinity_that_already_keeps_a_pod_within_a_unit_is_left_as_it_is():
    a, b, ssd = (Requirement(key, "In", (value,)) for one in (A, B, SSD) for key, value in one.items())
    own = NodeSelector((NodeSelectorTerm((a, ssd)),))
    assert also_requiring(own, [(a,), (b,)]) == own


@pytest.mark.parametrize(("last", "units"), [(unit("b"), (A, B)), ({}, ())])
def test_a_unit_that_takes_any_node_leaves_the_pod_unconfined(last, units):
    world = World(policy(unit("a"), last), webhook={"unitAffinity": True})
    assert due(world.cluster, world.record(pod("p", {"app": "web"}))).units == units


@pytest.mark.parametrize(
    ("types", "reached"), [(["spot"], {"spot"}), (["on-demand"], {"plain"}), (["spot", "on-demand"], None)]
)
def test_a_capacity_type_is_spelt_in_the_clouds_labels_and_both_together_need_none(types, reached):
    nodes = node("spot", {"eks.amazonaws.com/capacityType": "SPOT"}), node("plain")
    world = World(*nodes, policy(*({"capacityType": one} for one in types)), webhook={"unitAffinity": True})
    required = due(world.cluster, world.record(pod("p", {"app": "web"}))).required()
    assert (required and world.cluster.nodes.named(world.cluster.nodes.selected_by(required))) == reached
    assert "scheduler-extender" not in repr(required)

"""The terms on which the planner places a replacement."""

import pytest

from extender.scheduling.what_if import NoPlace, Terms, WhatIf
from tests.support.build import node, owned_by, pod
from tests.support.world import World

WEB = owned_by("ReplicaSet", "web")


@pytest.mark.parametrize(("avoided", "expected"), [(None, "c"), ("c", NoPlace.REFUSED)])
def test_a_replacement_goes_neither_to_a_more_crowded_node_nor_to_one_that_is_avoided(avoided, expected):
    nodes = (node(name, zone=name) for name in "abc")
    world = World(*nodes, pod("old", on="a", meta=WEB), pod("peer", on="b", meta=WEB))
    cluster, mask_of = world.cluster, world.cluster.nodes.mask_of
    placement = WhatIf(cluster, world.now).place(
        world.record(pod("new", meta=WEB)),
        Terms(worse_spread=False),
        replacing=cluster.pods["default/old"],
        among=mask_of(["b", "c"]),
        avoiding=avoided and mask_of([avoided]),
    )
    assert getattr(placement, "node", placement) == expected

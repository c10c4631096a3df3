import pytest

from tests.support.build import node, pod, pods, pool
from tests.support.world import World

WEB = {"app": "web"}


@pytest.mark.parametrize(("nodes", "is_shared"), [(4, True), (20, False)])
def test_the_more_nodes_there_are_to_a_zone_the_more_a_shared_node_weighs_against_uneven_zones(nodes, is_shared):
    world = World(*pool("a", nodes, zone="a"), node("b", zone="b"), *pods("a", 3, WEB, on="a-0"), pod("b", WEB, on="b"))
    assert (world.passing(pod("p", WEB))[0] == "b") == is_shared

from tests.support.build import node, pod, reading, virtual_node
from tests.support.world import World


def test_a_softly_tainted_node_comes_last_unless_it_is_tolerated_whatever_other_taints_there_are():
    world = World(node("idle", taints=[{"key": "spot", "effect": "PreferNoSchedule"}]), node("busy"), virtual_node())
    world.add(reading("idle", 0), reading("busy", 6))
    tolerant = pod("p", tolerations=[{"key": "spot", "operator": "Exists"}])
    assert [world.passing(one, ["idle", "busy"])[0] for one in (pod("p"), tolerant)] == ["busy", "idle"]

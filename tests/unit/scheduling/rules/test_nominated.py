import pytest

from extender.state import Reservation
from extender.state.reservations.reservations import Stage
from tests.support.build import node, pod
from tests.support.world import World


def reserve(world, name, nodes, stage, cpu, victims=()):
    one, rows = world.record(pod(name, cpu=cpu)), world.offer(nodes)[1]
    world.cluster.reservations.put(
        Reservation(one, rows, None, (0.0, 0.0), world.now, stage, victims=frozenset(victims))
    )


@pytest.mark.parametrize(("victims", "allowed"), [(["victim"], {"b"}), ([], {"a", "b"})])
def test_room_is_held_only_for_a_pod_that_has_preempted(victims, allowed):
    world = World(node("a"), node("b"))
    reserve(world, "nominated", "a", Stage.NOMINATED, 8, victims)
    assert world.allowed(pod("p", cpu=3)) == allowed


@pytest.mark.parametrize(
    ("nodes", "stage", "allowed"),
    [
        ("a", Stage.NOMINATED, {"b"}),
        ("ab", Stage.OFFERED, {"b"}),
        ("ab", Stage.NOMINATED, {"a", "b"}),
        ("b", Stage.OFFERED, {"a", "b"}),
    ],
)
def test_the_rest_of_a_held_node_goes_to_pods_on_their_way_there_but_not_to_undecided_nominations(
    nodes, stage, allowed
):
    world = World(node("a"), node("b"))
    reserve(world, "preemptor", "a", Stage.NOMINATED, 4, ["victim"])
    reserve(world, "other", nodes, stage, 4)
    assert world.allowed(pod("p", cpu=3)) == allowed

import pytest

from extender.state import Reservation
from tests.support.build import node, pod, policy, pool, unit
from tests.support.world import World

WEB = {"app": "web"}


@pytest.mark.parametrize(("with_reserved", "room"), [(True, [False, True]), (False, [True, True])])
def test_a_trial_takes_a_place_in_its_own_unit_as_a_reservation_does(with_reserved, room):
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a", 1), unit("b", 1)))
    one, rows = world.record(pod("p", WEB)), world.offer(None)[1]
    units = world.cluster.policies.governing(one).units
    trial = Reservation(world.record(pod("tried", WEB)), rows[:1], units[0], (0.0, 0.0), world.now)
    context = world.placer.context_of(one, rows, world.now, [trial])
    assert [context.has_room(each, with_reserved=with_reserved) for each in units] == room


def test_a_pods_own_reservation_is_no_peer_of_it():
    world = World(node("n"), pod("old", WEB, on="n"))
    world.filter(pod("p", WEB))
    assert [world.decide(pod(name, WEB)).context.peers_by_row()[1] for name in "pq"] == [1, 2]

"""What a reservation holds, and when it lapses."""

import numpy as np
import pytest

from extender.state.reservations.reservations import LIKELY, POSSIBLE, Reservation, Stage
from tests.support.build import node, pod
from tests.support.world import START, World


@pytest.fixture
def world():
    return World(*map(node, "abc"))


def reserve(world, **more):
    rows = np.array([world.cluster.nodes.row_of[name] for name in "ba"])
    world.cluster.reservations.put(one := Reservation(world.record(pod("p")), rows, None, (3.0, 7.0), START, **more))
    return one


def test_a_pod_and_its_load_are_possible_on_each_of_its_nodes_and_likely_on_the_first(world):
    reserve(world)
    held, rows = world.cluster.reservations.held, world.offer("abc")[1]
    assert held.pods[rows, POSSIBLE].tolist() == [1, 1, 0]
    assert held.pods[rows, LIKELY].tolist() == [0, 1, 0]
    assert held.load[rows, POSSIBLE].tolist() == [[3, 7], [3, 7], [0, 0]]
    assert held.load[rows, LIKELY].tolist() == [[0, 0], [3, 7], [0, 0]]


def test_a_pods_new_reservation_closes_its_last(world):
    both = reserve(world), reserve(world)
    assert list(map(world.cluster.reservations.is_open, both)) == [False, True]


@pytest.mark.parametrize(
    ("stage", "lasts", "lapses"),
    [(Stage.OFFERED, 0, True), (Stage.CHOSEN, 100, False), (Stage.BINDING, 0, False), (Stage.NOMINATED, 0, False)],
)
def test_an_old_reservation_is_overdue_unless_it_was_extended_or_is_binding_or_nominated(world, stage, lasts, lapses):
    reservation = reserve(world, stage=stage, lasts_until=START + lasts)
    assert world.cluster.reservations.overdue(START + 60, expiry=30) == [reservation] * lapses

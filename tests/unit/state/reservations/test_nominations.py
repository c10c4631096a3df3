"""A reservation follows what the cluster shows of its pod's node."""

import numpy as np
import pytest

from extender.state.reservations.reservations import Reservation, Stage
from tests.support.build import SELECTED_NODE, node, pod, policy, pvc, stamp, unit
from tests.support.world import START, World

NOMINATED, OFFERED, CHOSEN, BINDING = Stage.NOMINATED, Stage.OFFERED, Stage.CHOSEN, Stage.BINDING
UID = "default/p"


def waiting(nominated="", version="6", **meta):
    meta = {"resourceVersion": version} | meta
    return pod("p", {"app": "web"}, pvcs=["data"], meta=meta, status={"nominatedNodeName": nominated})


def volume_for(name):
    return pvc("data") | {"metadata": {"name": "data", "namespace": "default", "annotations": {SELECTED_NODE: name}}}


@pytest.fixture
def world():
    world = World(*(node(name, {"pool": "x"}) for name in "abc"), waiting(version="5"))
    world.cluster.schedulers.note("default-scheduler")
    return world


def reserve(world, stage, names, unit=None, **more):
    cluster = world.cluster
    rows = np.array([cluster.nodes.row_of[name] for name in names])
    cluster.reservations.put(reservation := Reservation(cluster.pods[UID], rows, unit, (0, 0), START, stage, **more))
    return reservation


def held(world):
    one = world.cluster.reservations.open.get(UID)
    return one and (one.stage, "".join(world.cluster.nodes.names[row] for row in one.rows))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((NOMINATED, "a"), (NOMINATED, "b")),
        ((OFFERED, "ab"), (CHOSEN, "b")),
        ((OFFERED, "ac"), (OFFERED, "ac")),
        ((BINDING, "b"), (BINDING, "b")),
    ],
)
def test_a_nomination_moves_a_hold_and_narrows_an_offer_that_includes_its_node(world, before, after):
    reserve(world, *before)
    world.add(waiting("b"))
    assert held(world) == after


@pytest.mark.parametrize(("version", "node"), [("7", "a"), ("8", "b")])
def test_after_a_preemption_only_a_newer_version_of_the_pod_moves_its_hold(world, version, node):
    reserve(world, NOMINATED, "a", victims={"victim"}, lasts_until=START).pod = world.record(waiting(version="7"))
    world.add(waiting("b", version))
    assert held(world) == (NOMINATED, node)


@pytest.mark.parametrize(("victims", "after", "stays"), [([], 0, False), (["v"], 59, True), (["v"], 60, False)])
def test_only_a_hold_with_victims_waits_a_minute_for_a_watch_that_is_behind(world, victims, after, stays):
    reserve(world, NOMINATED, "a", victims=frozenset(victims), lasts_until=START)
    world.wait(after)
    assert bool(held(world)) == stays


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((CHOSEN, "a"), (CHOSEN, "b")),
        ((OFFERED, "ab"), (CHOSEN, "b")),
        ((OFFERED, "ac"), (OFFERED, "ac")),
        ((NOMINATED, "b"), (NOMINATED, "b")),
        ((BINDING, "a"), (BINDING, "a")),
    ],
)
def test_a_new_volume_moves_a_choice_and_narrows_an_offer_that_includes_its_node(world, before, after):
    reserve(world, *before)
    world.add(volume_for("b"))
    assert held(world) == after


@pytest.mark.parametrize(
    ("stage", "news", "is_awaited"),
    [
        (CHOSEN, [volume_for("a")], True),
        (CHOSEN, [waiting("a")], True),
        (CHOSEN, [], False),
        (BINDING, [waiting("a")], False),
    ],
)
def test_a_chosen_node_is_awaited_while_a_volume_or_a_nomination_shows_it(world, stage, news, is_awaited):
    reservation = reserve(world, stage, "a")
    world.add(*news)
    assert world.cluster.nominations.is_awaited(reservation) == is_awaited


@pytest.mark.parametrize(
    ("meta", "before", "after"),
    [
        ({}, None, (CHOSEN, "b")),
        ({"deletionTimestamp": stamp(START)}, None, None),
        ({}, (BINDING, "a"), (BINDING, "a")),
    ],
    ids=["waiting", "terminating", "reserved already"],
)
def test_a_new_leader_reserves_the_node_for_which_a_pods_volume_is_being_made(world, meta, before, after):
    world.add(volume_for("b"), waiting(**meta))
    if before:
        reserve(world, *before)
    world.cluster.nominations.recall(world.cluster.pods[UID], world.now)
    assert held(world) == after


def test_a_reservation_keeps_its_unit_on_a_node_that_is_in_an_earlier_one_too(world):
    world.add(policy(unit("x", 1), {"resource": "ecs"}))
    second = world.cluster.policies.governing(world.cluster.pods[UID]).units[1]
    reservation = reserve(world, OFFERED, "ab", second)
    world.add(volume_for("b"))
    assert (reservation.stage, reservation.unit) == (CHOSEN, second)

"""Where the walk over a policy's units stops, and what it says of the nodes that it leaves."""

import msgspec
import pytest

from extender.features.autoscaling.marks import NodeMarks
from extender.scheduling.units import LATER_UNIT, OUTSIDE_UNITS, UNIT_FULL, Outcome
from tests.support.build import node, pod, policy, unit
from tests.support.world import World

WEB = {"app": "web"}


def pools(*units, **spec):
    return World(*(node(name, {"pool": name}) for name in "abcd"), policy(*units, **spec))


def test_each_node_that_is_left_gets_the_reason_of_its_first_unit():
    world = pools(unit("a", 0), unit("b"), unit("c"), unit("a"))
    assert world.statuses(pod("p", WEB)) == {"a": UNIT_FULL, "b": None, "c": LATER_UNIT, "d": OUTSIDE_UNITS}
    assert world.decide(pod("p", WEB)).choice.unit.position == 1


@pytest.mark.parametrize(("name", "status", "figures"), [("b", LATER_UNIT, "unit 2, 3"), ("d", OUTSIDE_UNITS, "")])
def test_an_explanation_numbers_the_units_of_a_node_from_one(name, status, figures):
    world = pools(unit("a"), unit("b", 1), unit("b"))
    assert world.decide(pod("p", WEB)).explain(status, world.cluster.nodes.row_of[name]).figures == figures


def test_every_unit_with_room_comes_after_preemption_in_an_earlier_one():
    world = pools(unit("a"), unit("empty"), unit("b"), unit("c"), preemptPolicy="BeforeNextUnit")
    world.add(pod("low", on="a"))
    urgent = pod("p", WEB, priority=10)
    assert world.statuses(urgent, "bcd") == {"b": LATER_UNIT, "c": LATER_UNIT, "d": OUTSIDE_UNITS}
    assert world.decide(urgent, "bcd").choice.outcomes == [Outcome.NO_FIT, Outcome.NO_FIT, Outcome.PREEMPTING]


def test_a_nominated_node_is_refused_for_an_earlier_unit_only_if_that_has_room():
    nominated = pod("p", WEB, status={"nominatedNodeName": "b"})
    assert pools(unit("a"), unit("b")).passing(nominated, "b") == []
    assert pools(unit("a", 0), unit("b")).passing(nominated, "b") == ["b"]


def test_a_node_that_the_watch_has_yet_to_show_is_not_said_to_be_outside_the_units():
    world = pools(unit("a"))
    world.cluster.is_watched = True
    statuses = world.statuses(pod("p", WEB), ["a", "b", "unseen"])
    assert (statuses["a"], statuses["b"]) == (None, OUTSIDE_UNITS)
    assert statuses["unseen"] not in (None, OUTSIDE_UNITS)


@pytest.mark.parametrize(("ips", "passing"), [(5, []), (0, ["b"])])
def test_a_unit_is_not_passed_over_for_an_ip_taint_that_is_about_to_be_lifted(ips, passing):
    world = World(node("b", {"pool": "b"}), policy(unit("a"), unit("b")), autoscaling={"enabled": True})
    world.add(node("a", {"pool": "a"}, ips=ips, taints=[msgspec.to_builtins(world.cluster[NodeMarks].own_taint)]))
    assert world.passing(pod("p", WEB), "b") == passing

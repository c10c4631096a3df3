"""Victims are chosen as kube-scheduler chooses them: the fewest violations of disruption budgets come first."""

import pytest

from extender.kube.resources import BUDGETS
from tests.support.build import budget, node, pod, pods, policy, pool, unit
from tests.support.world import World

DB, HIGH = {"app": "db"}, pod("high", {"app": "web"}, priority=10)


@pytest.mark.parametrize(("violations", "node_name"), [({}, "a-0"), ({"a-0": 1}, "b-0"), ({"a-0": 1, "b-0": 1}, "a-0")])
def test_a_later_unit_is_preempted_in_before_a_budget_is_violated(violations, node_name):
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a"), unit("b")), pod("x", on="a-0"), pod("y", on="b-0"))
    assert world.preempt(HIGH, {"a-0": ["x"], "b-0": ["y"]}, violations) == [node_name]


def short_of_ips(*manifests, names=("n",)):
    """kube-scheduler's own candidate is of no use, as it has no IP."""
    world = World(node("dry", ips=0), pod("decoy", on="dry", hostNetwork=True), *manifests)
    assert world.filter(HIGH, names) == []
    return world


@pytest.mark.parametrize(("allowed", "victim"), [(0, "web"), (1, "db")])
def test_a_pod_that_its_budget_protects_is_the_last_to_give_up_its_ip(allowed, victim):
    holders = pod("db", DB, on="n"), pod("web", on="n", priority=5)
    world = short_of_ips(node("n", ips=2), *holders, budget("db", DB, allowed))
    assert world.victims(HIGH, {"dry": ["decoy"]}) == {"n": [victim]}


def test_so_is_its_node_and_a_budget_is_spent_by_each_victim():
    nodes = node("m", ips=1), node("n", ips=1)
    others = *pods("db", 2, DB, on="m"), *pods("web", 2, on="n", priority=5)
    world = short_of_ips(*nodes, *others, budget("db", DB, 1), names=("m", "n"))
    assert list(world.victims(HIGH, {"dry": ["decoy"]})) == ["n"]


def test_with_no_other_victim_the_budget_gives_way_as_under_stock():
    world = short_of_ips(node("n", ips=1), pod("db", DB, on="n"), budget("db", DB))
    assert world.victims(HIGH, {"dry": ["decoy"]}) == {"n": ["db"]}


def test_no_victim_is_added_while_budgets_cannot_be_read():
    world = short_of_ips(node("n", ips=1), pod("db", DB, on="n"))
    world.cluster.unread.add(BUDGETS)
    assert world.victims(HIGH, {"dry": ["decoy"]}) == {}

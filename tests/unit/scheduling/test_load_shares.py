import pytest

from extender.scheduling.load_shares import shares_in_use
from tests.support.build import node, pod, reading
from tests.support.world import World


def test_a_share_is_the_reading_with_the_new_pods():
    world = World(node("n"), reading("n", 5))
    world.bind(pod("new", cpu=2), "n")
    context = world.decide(pod("p", cpu=1)).context
    assert shares_in_use(context, context.rows)[0, 0] == pytest.approx(0.5 + 0.17 + 0.085)


def test_with_no_reading_requests_stand_in():
    context = World(node("n"), pod("old", cpu=2, on="n")).decide(pod("p", cpu=1)).context
    assert shares_in_use(context, context.rows)[0, 0] == pytest.approx(0.2 + 0.085)

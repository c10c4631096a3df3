"""Rebalancing in a live replica."""

from tests.simulation.live import live, with_a_hot_node
from tests.support.build import policy, pool, unit


def test_one_pod_leaves_a_node_that_stays_hot_and_goes_where_its_event_says():
    with with_a_hot_node(sustainedFor="20s") as site:
        site.wait(20)
        assert site.evictions() == []
        site.wait(30)
        (event,) = site.events("Rebalanced")
        assert event["message"].startswith("Evicted for a move to a-2: a-0 has stayed hot, with cpu at 78%")
        assert (site.evictions(), site.placed("web")) == (["web-p0"], ["a-0", "a-1", "a-2"])


def test_pods_return_to_an_earlier_unit_that_has_had_room_for_long_enough():
    returns = {"enabled": True, "returnToEarlierUnit": {"enabled": True, "roomFor": "20s"}}
    with live(*pool("a", 1), *pool("b", 1), policy(unit("a", 1), unit("b")), rebalance=returns) as site:
        site.scale("web", 2, on=["b-0", "b-0"])
        site.wait(20)
        assert site.placed("web") == ["b-0", "b-0"]
        site.wait(20)
        assert site.placed("web") == ["a-0", "b-0"]

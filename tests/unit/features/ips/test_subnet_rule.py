import pytest

from extender.features.ips.subnet_rule import EMPTY_SUBNET
from tests.support.build import node, pod
from tests.support.cni import failure
from tests.support.world import World


@pytest.fixture
def world():
    """One node has run out, and its neighbour had one pod by then."""
    nodes = node("out", zone="x"), node("neighbour", zone="x"), node("far", zone="y")
    old = pod("old", on="neighbour", status={"phase": "Running", "podIP": "10.0.0.9"})
    world = World(*nodes, old, pod("stuck", on="out"), ip={"sources": "events", "subnetEmptyAfter": 1})
    for _ in range(4):
        world.add(failure("default/stuck", world.now))
        world.wait(10)
    return world


def test_an_empty_subnet_holds_back_only_the_pods_that_need_an_ip(world):
    assert world.statuses(pod("p"))["neighbour"] is EMPTY_SUBNET
    assert "neighbour" in world.allowed(pod("p", hostNetwork=True))


def test_a_freed_ip_goes_to_one_pod_even_before_that_is_bound(world):
    world.delete("old")
    assert "neighbour" in world.allowed(pod("first"))
    world.filter(pod("first"), ["neighbour"])
    assert world.statuses(pod("second"))["neighbour"] is EMPTY_SUBNET

import pytest

from extender.features.rebalance.stays_cool import stays_cool
from tests.support.build import node, pod, reading
from tests.support.world import World


@pytest.mark.parametrize(
    ("thresholds", "cool"),
    [({"cpu": 75}, {"idle"}), ({"cpu": 75, "memory": 0}, {"idle"}), ({}, {"idle", "filling", "unread"})],
)
def test_a_node_stays_cool_if_it_is_known_to_with_the_pods_that_its_readings_lack(thresholds, cool):
    world = World(node("idle"), node("filling"), node("unread"), rebalance={"highThresholds": thresholds})
    world.add(reading("idle", 1), reading("filling", 5))
    world.bind(pod("new", cpu=2), "filling")
    cluster = world.cluster
    assert cluster.nodes.named(stays_cool(cluster, cluster.reservations.held, (1000.0, 0.0), world.now)) == cool

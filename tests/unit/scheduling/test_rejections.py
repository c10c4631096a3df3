import pytest

from tests.support.build import node, pod
from tests.support.world import World


@pytest.mark.parametrize(
    ("scheduler", "offered", "expected"),
    [
        ("extender", ["offered"], ["offered"]),
        ("extender-sampled", ["offered"], ["offered", "other"]),
        ("extender", ["offered", "unseen"], ["offered", "other"]),
    ],
)
def test_a_rejected_pod_expects_the_same_offer_unless_that_was_a_sample_or_had_unseen_nodes(
    scheduler, offered, expected
):
    world = World(node("offered"), node("other"))
    rejections, one = world.placer.rejections, world.record(pod("p", schedulerName=scheduler))
    rows = rejections.next_feasible(rejections.remember(one, world.offer(offered)[1], world.now))
    assert [world.cluster.nodes.names[row] for row in rows] == expected

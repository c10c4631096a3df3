import pytest

from tests.support.build import node, pod, prefers_apart, reading
from tests.support.world import World

WEB = {"app": "web"}
KINDS = {"best": {}, "tainted": {"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}, "rejected": {"ips": 0}}


@pytest.mark.parametrize(
    "bands",
    [
        {"best": (10, 0)},
        {"best": (10, 7), "rejected": (0, 0)},
        {"best": (10, 7), "tainted": (3, 0)},
        {"best": (10, 8), "tainted": (5, 1), "rejected": (0, 0)},
    ],
)
def test_each_class_has_a_band_over_which_load_spreads_its_nodes(bands):
    world = World()
    for kind in bands:
        for cores in (0, 5, 9):
            world.add(node(f"{kind}-{cores}", **KINDS[kind]), reading(f"{kind}-{cores}", cores))
    scores = world.scores(pod("p"))
    assert {kind: (scores[f"{kind}-0"], scores[f"{kind}-9"]) for kind in bands} == bands
    assert scores["best-0"] > scores["best-5"] > scores["best-9"]


def test_a_slight_difference_in_load_is_left_to_the_pods_preferences():
    world = World(node("a"), node("b"), reading("a", 1), reading("b", 1.1))
    assert world.scores(pod("p", WEB, affinity=prefers_apart(WEB))) == {"a": 10, "b": 10}

import pytest

from tests.support import build
from tests.support.build import node, pod, prefers_apart, reading
from tests.support.world import World

WEB = {"app": "web"}
KINDS = {"best": {"labels": build.cached("data")}, "far": {}, "rejected": {"ips": 0}}


@pytest.mark.parametrize(
    "bands",
    [
        {"best": (10, 0)},
        {"best": (10, 7), "rejected": (0, 0)},
        {"best": (10, 7), "far": (3, 0)},
        {"best": (10, 8), "far": (5, 1), "rejected": (0, 0)},
    ],
)
def test_each_class_has_a_band_over_which_load_spreads_its_nodes(bands):
    world = World(build.pvc("data"))
    for kind in bands:
        for cores in (0, 2.5, 5.4):
            world.add(node(f"{kind}-{cores}", **KINDS[kind]), reading(f"{kind}-{cores}", cores, "0"))
    scores = world.scores(pod("p", pvcs=["data"]))
    assert {kind: (scores[f"{kind}-0"], scores[f"{kind}-5.4"]) for kind in bands} == bands
    assert scores["best-0"] > scores["best-2.5"] > scores["best-5.4"]


def test_a_slight_difference_in_load_is_left_to_kube_scheduler():
    world = World(node("a"), node("b"), reading("a", 1), reading("b", 1.1))
    assert world.scores(pod("p")) == {"a": 10, "b": 10}


def test_a_cooler_node_never_outscores_the_favourite_and_loses_what_it_lacks_in_the_sum():
    shy = pod("shy", on="cool", affinity=prefers_apart(WEB))
    world = World(node("cool"), node("busy"), shy, reading("cool", 0), reading("busy", 4))
    assert world.scores(pod("p", WEB)) == {"busy": 10, "cool": 2}


def test_packing_outweighs_kube_schedulers_liking_for_an_empty_node():
    world = World(node("used"), node("empty"), pod("old", on="used"), load={"strategy": "pack", "rankWeight": 10})
    scores = world.scores(pod("p"))
    assert (scores["used"], scores["empty"]) == (10, 7)

import numpy as np
import pytest

from extender.scheduling.fit import feasible_rows
from extender.state import Reservation
from tests.support.build import ZONE, keeps_apart, node, owned_by, pod, pods, spread_over
from tests.support.world import World

WEB = {"app": "web"}
TAINTED = node("c", zone="c", taints=[{"key": "gpu", "effect": "NoSchedule"}])


def feasible(world, one, **supposing):
    return "".join(
        world.cluster.nodes.names[row] for row in feasible_rows(world.cluster, world.record(one), **supposing)
    )


@pytest.mark.parametrize(
    ("third", "options", "expected"),
    [
        (node("c"), {}, "ab"),
        (node("c"), {"minDomains": 2}, "ab"),
        (node("c"), {"minDomains": 3}, ""),
        (node("c", zone="c"), {}, "c"),
        (TAINTED, {}, ""),
        (TAINTED, {"nodeTaintsPolicy": "Honor"}, "ab"),
    ],
)
def test_skew_is_measured_from_the_emptiest_zone_that_counts(third, options, expected):
    world = World(
        node("a", zone="a"), node("b", zone="b"), third, *pods("a", 2, WEB, on="a"), *pods("b", 2, WEB, on="b")
    )
    assert feasible(world, pod("p", WEB, topologySpreadConstraints=spread_over(ZONE, WEB, **options))) == expected


@pytest.mark.parametrize(("namespace", "expected"), [("default", "b"), ("other", "ab")])
def test_a_pod_keeps_away_from_a_planned_one_of_its_own_namespace(namespace, expected):
    world = World(node("a"), node("b"))
    planned = world.record(pod("planned", WEB, meta={"namespace": namespace}))
    trial = Reservation(planned, np.array([1]), None, (0.0, 0.0), world.now)
    assert feasible(world, pod("p", affinity=keeps_apart(WEB)), trials=[trial]) == expected


def test_a_statefulsets_pod_may_take_the_place_only_of_the_leaving_one_with_its_name():
    owner = owned_by("StatefulSet", "db")
    world = World(node("a"), node("b"), pod("db-0", WEB, on="a", meta=owner), pod("db-1", WEB, on="b", meta=owner))
    successor = pod("db-0", WEB, meta=owner | {"uid": "new"}, affinity=keeps_apart(WEB))
    assert feasible(world, successor, leaving=list(world.cluster.pods.values())) == "a"

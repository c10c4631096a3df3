"""A warning names a mistake only where that mistake keeps the pod from a unit."""

import pytest

from extender.scheduling.advice import warnings_about
from tests.support.build import (
    TOLERATE_VIRTUAL,
    VIRTUAL_TAINT,
    ZONE,
    node,
    pod,
    pods,
    policy,
    pool,
    spread_over,
    unit,
    virtual_node,
)
from tests.support.world import World

WEB = {"app": "web"}
TAINTED = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}
HONOURS_TAINTS = {"topologySpreadConstraints": spread_over(ZONE, WEB, nodeTaintsPolicy="Honor")}


@pytest.mark.parametrize(
    ("inside", "outside", "outer_node", "spec", "warns"),
    [
        (1, 0, {}, {}, True),
        (2, 1, {}, {}, True),
        (1, 1, {}, {}, False),
        (1, 0, {}, {"nodeSelector": {"pool": "a"}}, False),
        (1, 0, {}, HONOURS_TAINTS, True),
        (1, 0, TAINTED, HONOURS_TAINTS, False),
    ],
)
def test_a_spread_is_blamed_if_it_counts_an_emptier_zone_outside_the_units(inside, outside, outer_node, spec, warns):
    world = World(*pool("a", 1, zone="z1"), node("outer", zone="z2", **outer_node), policy(unit("a")))
    world.add(*pods("in", inside, WEB, on="a-0"), *pods("out", outside, WEB, on="outer"))
    new = pod("p", WEB, **{"topologySpreadConstraints": spread_over(ZONE, WEB)} | spec)
    assert list(dict(warnings_about(world.decide(new, ["outer"])))) == ["SpreadBeyondUnits"] * warns


@pytest.mark.parametrize(
    ("second", "nodes", "tolerations", "warns"),
    [
        ({"resource": "eci"}, [virtual_node()], [], True),
        ({"resource": "eci"}, [virtual_node()], TOLERATE_VIRTUAL, False),
        ({"resource": "eci"}, [], [], False),
        ({"resource": "eci", "max": 0}, [virtual_node()], [], False),
        (unit("b"), pool("b", 1, taints=[VIRTUAL_TAINT]), [], False),
    ],
)
def test_a_missing_toleration_is_blamed_if_it_bars_an_open_virtual_unit(second, nodes, tolerations, warns):
    world = World(*pool("a", 1), *nodes, policy(unit("a", 0), second))
    warnings = warnings_about(world.decide(pod("p", WEB, tolerations=tolerations), ["a-0"]))
    assert [(reason, text[:7]) for reason, text in warnings] == [("MissingToleration", "Unit 2 ")] * warns

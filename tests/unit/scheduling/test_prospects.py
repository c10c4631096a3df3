"""A unit is waited for only if one of its nodes, or a new one, could take the pod."""

import pytest

from extender.features.autoscaling.autoscalers import Autoscalers, Running
from tests.support.build import REQUIRED, is_in, pod, policy, pool, unit, virtual_node
from tests.support.world import World

WEB = {"app": "web"}
STEERED, UNKNOWN, ABSENT = ([Running("Karpenter", "")], True), ([], False), ([], True)


def waiting_at(first, *nodes, autoscaler=ABSENT):
    rule = policy(first, unit("b"), whenTryNextUnits={"policy": "TimeoutOrExceedMax"})
    world = World(*nodes, *pool("b", 1), rule)
    world.cluster[Autoscalers].assume(*autoscaler)
    return world


@pytest.mark.parametrize(
    ("autoscaler", "first", "nodes", "waits"),
    [
        (STEERED, unit("a", 5), pool("a", 1, cpu=1), True),
        (UNKNOWN, unit("a", 5), pool("a", 1, cpu=1), False),
        (UNKNOWN, unit("a", 5), pool("a", 1), True),
        (UNKNOWN, unit("a", 5), [], True),
        (ABSENT, unit("a", 5), [], False),
        (STEERED, {"resource": "eci", "max": 5}, [virtual_node()], False),
    ],
)
def test_a_unit_with_no_suitable_node_is_waited_for_only_if_it_may_gain_one(autoscaler, first, nodes, waits):
    world = waiting_at(first, *nodes, autoscaler=autoscaler)
    assert world.passing(pod("p", WEB, cpu=2), ["b-0"]) == ([] if waits else ["b-0"])


@pytest.mark.parametrize(("supplied", "waits"), [("example.com/gpu", True), ("example.com/fpga", False)])
def test_a_node_need_not_list_a_resource_that_a_device_class_supplies(supplied, waits):
    world, new = waiting_at(unit("a", 5), *pool("a", 1)), pod("p", WEB)
    kind = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass"}
    world.add(kind | {"metadata": {"name": "devices"}, "spec": {"extendedResourceName": supplied}})
    new["spec"]["containers"][0]["resources"]["requests"]["example.com/gpu"] = "1"
    assert world.passing(new, ["b-0"]) == ([] if waits else ["b-0"])


@pytest.mark.parametrize(("pools", "waits"), [("ab", True), ("bc", False)])
def test_one_term_of_affinity_that_allows_the_unit_is_enough(pools, waits):
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("pool", name) for name in pools]}}}
    world = waiting_at(unit("a", 5), autoscaler=STEERED)
    assert world.passing(pod("p", WEB, affinity=affinity), ["b-0"]) == ([] if waits else ["b-0"])

"""A pod waits for a unit only if that unit could come to take it."""

import pytest
import yaml

from extender.features.autoscaling.autoscalers import Autoscalers, Running
from tests.support.build import REQUIRED, ZONE, is_in, node, owned_by, pod, policy, pool, spread_over, stamp, unit
from tests.support.processes import ROOT
from tests.support.world import START, World

CAPACITY = "karpenter.sh/capacity-type"
EXAMPLE = next(yaml.safe_load_all((ROOT / "deploy/examples/spot-with-share.yaml").read_text()))
SHOP, WEB = {"app": "shop"}, {"app": "web"}
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def spot(name="spot", zone="a", **options):
    return node(name, {CAPACITY: "spot"}, zone=zone, **options)


def demand(name="demand", zone="a"):
    return node(name, {CAPACITY: "on-demand"}, zone=zone)


def replica(name="new", at=START, **spec):
    return pod(name, SHOP, meta=owned_by("ReplicaSet", "shop") | {"creationTimestamp": stamp(at)}, **spec)


def shop(*nodes, autoscaler=True, **config):
    """The share of on-demand is taken."""
    world = World(EXAMPLE, demand(), *nodes, replica("first", on="demand"), **config)
    world.cluster[Autoscalers].assume([Running("Karpenter", "")] * autoscaler)
    return world


def test_a_pod_waits_for_growth_only_where_an_autoscaler_runs():
    assert shop(autoscaler=False).passing(replica(), ["demand"]) == ["demand"]
    world = shop()
    assert world.passing(replica(), ["demand"]) == []
    world.wait(180)
    assert world.passing(replica(), ["demand"]) == ["demand"]


@pytest.mark.parametrize("enabled", [True, False])
def test_an_explicit_setting_keeps_the_wait(enabled):
    assert shop(autoscaler=False, autoscaling={"enabled": enabled}).passing(replica(), ["demand"]) == []


def test_signs_that_are_unread_do_not_end_a_wait():
    world = shop()
    world.cluster[Autoscalers].assume([], are_signs_read=False)
    assert world.passing(replica(), ["demand"]) == []


@pytest.mark.parametrize("autoscaler", [True, False])
@pytest.mark.parametrize(
    "spec",
    [
        {"nodeSelector": {CAPACITY: "spot"}},
        {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in(CAPACITY, "spot")]}}}},
    ],
)
def test_a_unit_that_the_pod_rules_out_is_skipped_at_once(spec, autoscaler):
    world = World(EXAMPLE, demand(), spot())
    world.cluster[Autoscalers].assume([Running("Karpenter", "")] * autoscaler)
    assert world.passing(replica(**spec), ["spot"]) == ["spot"]


@pytest.mark.parametrize("waiting", ["ExceedMax", "TimeoutOrExceedMax"])
@pytest.mark.parametrize(
    ("first", "spec", "waits"),
    [
        ({}, {}, True),
        ({"taints": [CORDON]}, {}, True),
        ({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, {}, False),
        ({"cpu": 1}, {"cpu": 2}, False),
        ({}, {"nodeSelector": {ZONE: "z2"}}, False),
        ({}, {"topologySpreadConstraints": spread_over(ZONE, WEB)}, False),
    ],
)
def test_a_fixed_pool_is_waited_for_only_if_it_could_take_the_pod_once_others_have_left(waiting, first, spec, waits):
    rule = policy(unit("a", 5), unit("b"), whenTryNextUnits={"policy": waiting})
    world = World(*pool("a", 1, zone="z1", **first), *pool("b", 1, zone="z2"), rule)
    world.cluster[Autoscalers].assume([])
    assert world.passing(pod("p", WEB, **spec), ["b-0"]) == ([] if waits else ["b-0"])


@pytest.mark.parametrize("fate", ["deleted", "drained", "scaled in"])
def test_only_a_replacement_for_a_lost_pod_takes_the_last_resort_at_once(fate):
    world = shop(spot(), replica("old", on="spot"))
    if fate == "deleted":
        world.cluster.remove_node("spot", world.now)
    elif fate == "drained":
        world.add(spot(taints=[CORDON]))
    world.delete("old")
    assert world.passing(replica(), ["demand"]) == ["demand"] * (fate != "scaled in")
    world.wait(60)
    assert world.passing(replica(at=world.now), ["demand"]) == []

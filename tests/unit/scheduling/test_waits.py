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


def two_pools(first, *manifests, **spec):
    """Only the second is on offer in these tests, and no autoscaler runs."""
    world = World(*pool("a", 1), *pool("b", 2), policy(first, unit("b"), **spec), *manifests)
    world.cluster[Autoscalers].assume([])
    return world


def moves_on(world, new):
    return bool(world.passing(new, ["b-0", "b-1"]))


@pytest.mark.parametrize(
    ("waiting", "first", "spec", "waits"),
    [
        ("ExceedMax", unit("empty", 5), {}, True),
        ("ExceedMax", unit("empty", 5), {"nodeSelector": {"pool": "b"}}, False),
        ("TimeoutOrExceedMax", unit("a", resource="elastic"), {}, False),
        ("TimeoutOrExceedMax", unit("a", "50%"), {}, False),
    ],
)
def test_with_no_autoscaler_only_exceed_max_waits_for_a_new_node(waiting, first, spec, waits):
    assert moves_on(two_pools(first, whenTryNextUnits={"policy": waiting}), pod("p", WEB, **spec)) != waits


@pytest.mark.parametrize(
    ("leaving", "cpu", "waits"), [([], 1, False), (["old"], 1, True), (["old"], 11, False), (["drained"], 1, False)]
)
def test_a_terminating_pod_is_waited_for_only_if_its_room_would_serve(leaving, cpu, waits):
    world = two_pools(unit("a"), whenTryNextUnits={"policy": "LackResourceAndNoTerminating"})
    world.add(node("a-1", {"pool": "a"}, taints=[CORDON]), pod("old", WEB, on="a-0"), pod("drained", WEB, on="a-1"))
    for name in leaving:
        world.terminate(name)
    assert moves_on(world, pod("p", WEB, cpu=cpu)) != waits


def revision(name, number, *, of="web", ready=True, **spec):
    meta = owned_by("ReplicaSet", f"{of}-{number}") | {"creationTimestamp": stamp(START)}
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    return pod(name, WEB | {"pod-template-hash": number}, meta=meta, status=status, **spec)


@pytest.mark.parametrize(
    ("others", "borrows"),
    [
        ([], True),
        ([revision("earlier", "v2", on="b-0")], True),
        ([revision("earlier", "v2", on="b-0", ready=False)], False),
        ([revision("stranger", "v2", of="shop", on="b-0", ready=False)], True),
        ([revision("surplus", "v1", on="a-0")], False),
    ],
)
def test_a_stuck_rollout_borrows_one_place_at_a_time(others, borrows):
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a", 1), unit("b", 0)))
    world.add(revision("old", "v1", on="a-0"), *others)
    world.wait(5)
    assert world.passing(revision("new", "v2", ready=False)) == ["a-0"] * borrows


@pytest.mark.parametrize(
    ("first", "nominated", "offer", "is_refused"),
    [
        ("a", "b-0", ["b-0"], True),
        ("a", "b-0", ["b-0", "b-1"], False),
        ("a", "b-0", ["b-1"], False),
        ("a", "", ["b-0"], False),
        ("empty", "b-0", ["b-0"], False),
    ],
)
def test_a_nominated_node_offered_alone_is_refused_to_see_an_earlier_unit(first, nominated, offer, is_refused):
    new = pod("p", WEB, status={"nominatedNodeName": nominated})
    assert two_pools(unit(first)).allowed(new, offer) == set(() if is_refused else offer)


@pytest.mark.parametrize(("seconds", "passing"), [(1, ["b-0"]), (6, [])])
def test_a_nominated_node_is_refused_again_only_after_a_while(seconds, passing):
    world, new = two_pools(unit("a")), pod("p", WEB, status={"nominatedNodeName": "b-0"})
    assert world.filter(new, ["b-0"]) == []
    world.wait(seconds)
    assert world.passing(new, ["b-0"]) == passing


@pytest.mark.parametrize(
    ("when", "victim_on", "spec", "preempts"),
    [
        ("BeforeNextUnit", "a-0", {"priority": 10}, True),
        ("AfterAllUnits", "a-0", {"priority": 10}, False),
        ("BeforeNextUnit", "b-0", {"priority": 10}, False),
        ("BeforeNextUnit", "a-0", {"priority": 0}, False),
        ("BeforeNextUnit", "a-0", {"priority": 10, "preemptionPolicy": "Never"}, False),
    ],
)
def test_a_pod_stays_to_preempt_only_where_it_may_and_has_a_victim(when, victim_on, spec, preempts):
    world = two_pools(unit("a"), pod("low", on=victim_on), preemptPolicy=when)
    assert moves_on(world, pod("p", WEB, **spec)) != preempts


def asked_to_preempt(**spec):
    victims = pod("low", on="a-0"), pod("stays", on="a-0"), pod("elsewhere", on="b-0")
    world, new = two_pools(unit("a"), *victims, preemptPolicy="BeforeNextUnit"), pod("p", WEB, priority=10, **spec)
    assert world.filter(new, ["b-0", "b-1"]) == []
    return world, new


@pytest.mark.parametrize(
    ("has_preempted", "seconds", "waits"), [(False, 1, True), (False, 2, False), (True, 2, True), (True, 6, False)]
)
def test_a_pod_has_a_moment_to_preempt_and_then_one_to_be_nominated(has_preempted, seconds, waits):
    world, new = asked_to_preempt()
    if has_preempted:
        assert world.preempt(new, {"a-0": ["low"]}) == ["a-0"]
    world.wait(seconds)
    assert moves_on(world, new) != waits


@pytest.mark.parametrize(
    ("nominated", "leaving", "waits"), [("a-0", "low", True), ("a-0", "elsewhere", False), ("b-0", "elsewhere", False)]
)
def test_a_pod_waits_for_its_victims_while_they_terminate_in_the_earlier_unit(nominated, leaving, waits):
    world, new = asked_to_preempt(status={"nominatedNodeName": nominated})
    world.terminate(leaving)
    world.wait(60)
    assert moves_on(world, new) != waits

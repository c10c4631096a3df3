"""The right pool grows, by the right amount: with the model, and with each real autoscaler that is on PATH."""

import re
import shutil
import time

import pytest

from extender.features.autoscaling.autoscalers import LAPSE_SECONDS
from tests.e2e.scaling import OURS, TAINT, WEB, Scaling, web
from tests.support import build
from tests.support.autoscalers import ClusterAutoscaler, Karpenter, Model, Pool, status
from tests.support.build import ZONE, keeps_apart, node, policy, pool, spread_over, unit
from tests.support.processes import extender_command, until

ZONES = "z1", "z2", "z3"
AUTOSCALERS = [Model, *(one for one in (ClusterAutoscaler, Karpenter) if shutil.which(one.program))]


@pytest.fixture(params=AUTOSCALERS)
def scaling(request, rig):
    return Scaling(rig, request.param)


def test_with_no_autoscaler_nothing_is_made_and_all_goes_again_when_one_has_come_and_gone(plane, rig):
    scaling, left_behind = Scaling(rig, None), status(time.time() - 3600)
    plane.create(*pool("a", 1, ips=2), *pool("theirs", 1, ips=1), policy(unit("a")), left_behind)
    plane.create(build.pod("theirs", on="theirs-0"))
    scaling.start()
    plane.create(web(3))
    scaling.until(lambda: scaling.placed() == {"a": 2, "pending": 1} and scaling.reasons() == {"Unschedulable": 1})
    time.sleep(1.5)
    assert not scaling.leftovers()
    plane.create(last := status(time.time() - LAPSE_SECONDS + 6, "kube-system"))
    rig.callback(plane.delete, last)
    scaling.until(lambda: len(scaling.leftovers()) == 4)  # kept, tainted, hidden, and its stand-in
    assert "theirs-0" not in scaling.leftovers()
    until(lambda: not scaling.leftovers(), 20, scaling.leftovers)


def test_clean_up_names_another_installation_that_has_left_marks(plane):
    taint = {"key": TAINT, "value": "default-scheduler", "effect": "NoSchedule"}
    kept = [node(f"b{n}", annotations={"scheduler-extender/kept-by": by}) for n, by in enumerate(["old", "x; rm"])]
    plane.create(node("a", taints=[taint]), *kept)
    said = extender_command("clean-up", "--kubeconfig", plane.kubeconfig).stdout
    assert f"nothing of {OURS}" in said
    assert re.findall("--scheduler-name (.*)", said) == ["default-scheduler", "old"]


def test_the_next_unit_grows_when_the_first_has_room_and_no_seat(plane, scaling):
    plane.create(*pool("a", 1, cpu=16), policy(unit("a", 4), unit("b")))
    scaling.start(Pool("a"), Pool("b"))
    plane.create(web(12))
    scaling.expect({"a": 4, "b": 8}, fewest={"b": 2})


def test_an_empty_unit_that_pods_wait_for_grows_beside_room_in_the_next(plane, scaling):
    plane.create(*pool("b", 1, cpu=16), policy(unit("a", 20), unit("b"), whenTryNextUnits={"policy": "ExceedMax"}))
    scaling.start(Pool("b"), Pool("a"))
    plane.create(web(12))
    scaling.expect({"a": 12}, fewest={"a": 3})


def test_each_unit_grows_by_its_seats_and_no_pool_outside_them(plane, scaling):
    plane.create(*pool("outside", 1, cpu=2), policy(unit("a", 8), unit("b")))
    scaling.start(Pool("outside"), Pool("b"), Pool("a"))
    plane.create(web(40))
    scaling.expect({"a": 8, "b": 32}, fewest={"a": 2, "b": 8})


def test_nodes_are_added_for_ips(plane, scaling):
    plane.create(*pool("a", 1, cpu=4, ips=5))
    scaling.start(Pool("a", ips=5))
    plane.create(web(12, cpu="100m"))
    scaling.expect({"a": 12}, fewest={"a": 2})


@pytest.mark.parametrize("spot", [0, 1])
def test_what_the_first_unit_cannot_grow_for_falls_back(plane, scaling, spot):
    plane.create(*pool("outside", 1), policy(unit("spot"), unit("demand")))
    scaling.start(Pool("demand"), Pool("spot", most=spot))
    plane.create(web(12))
    scaling.expect({"demand": 8, "spot": 4} if spot else {"demand": 12}, fewest={"spot": spot, "demand": 3 - spot})
    assert "cannot add a node" in plane.events("UnitDidNotGrow")[0]["message"]


def test_a_node_that_only_seems_to_have_room_does_not_double_the_purchase(plane, scaling):
    shuns_them = build.pod("db", on="spot-0", affinity=keeps_apart(WEB))
    plane.create(*pool("spot", 1, cpu=2), shuns_them, policy(unit("spot"), unit("demand")))
    plane.create(node("full", cpu=0))  # kube-scheduler ignores new nodes for a pod that only anti-affinity has refused
    scaling.start(Pool("demand"), Pool("spot"), model={"starts_in": 6} if scaling.is_model else None)
    plane.create(web(15))
    scaling.expect({"spot": 15}, fewest={"spot": 4})


def test_a_spread_over_hostnames_buys_no_more_than_its_pods_need(plane, scaling):
    plane.create(*pool("a", 1, cpu=4), policy(unit("a")))
    scaling.start(Pool("a"))
    plane.create(web(16, topologySpreadConstraints=spread_over("kubernetes.io/hostname", WEB)))
    scaling.expect({"a": 16}, fewest={"a": 3})


def test_a_zone_spread_grows_its_units_in_each_zone(plane, scaling):
    plane.create(*(node(zone, {"pool": "outside"}, zone=zone) for zone in ZONES), policy(unit("a", 12), unit("b")))
    scaling.start(Pool("b", zones=ZONES), Pool("a", zones=ZONES))
    plane.create(web(24, topologySpreadConstraints=spread_over(ZONE, WEB)))
    scaling.expect({"a": 12, "b": 12}, fewest={"a": 3, "b": 3})
    assert scaling.placed(ZONE) == dict.fromkeys(ZONES, 8)


@pytest.mark.parametrize("policies", [[], [policy(unit("a"))]], ids=["no policy", "a policy"])
def test_an_empty_subnet_buys_a_bounded_number_of_nodes(plane, scaling, policies):
    plane.create(*pool("a", 1, cpu=4, ips=5), *policies)
    scaling.start(Pool("a", ips=0), consolidates=True)
    plane.create(web(12, cpu="100m"))
    scaling.until(scaling.bought)
    ever = set()
    for _ in range(3 if scaling.is_model else 6):
        ever |= scaling.nodes().keys()
        scaling.linger()
    assert (len(ever | scaling.nodes().keys()), scaling.tainted()) == (2, {"a-0"})


def test_consolidation_leaves_a_steady_cluster_still_and_removes_spare_nodes(plane, scaling):
    def by_node():
        found = {}
        for pod in plane.pods("web"):
            found.setdefault(pod["spec"].get("nodeName"), []).append(pod)
        return found

    def names():
        return {pod["metadata"]["name"] for pod in plane.pods("web")}

    plane.create(*pool("a", 1, cpu=16), policy(unit("a", 4), unit("b")))
    scaling.start(Pool("a"), Pool("b"), consolidates=True)
    plane.create(deployment := web(20, cpu="450m"))
    scaling.until(lambda: scaling.placed() == {"a": 4, "b": 16})
    # Half of each node: little enough to be drained, and with room for the other's pods.
    for pod in (pod for name, pods in by_node().items() if name != "a-0" for pod in pods[4:]):
        plane.patch(pod, {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}})
    plane.patch(deployment, {"spec": {"replicas": 11}})
    scaling.until(lambda: scaling.bought() == {"b": 1} and scaling.placed() == {"a": 4, "b": 7})
    plane.patch(deployment, {"spec": {"replicas": 7}})
    scaling.until(lambda: scaling.placed() == {"a": 4, "b": 3})
    steady, nodes = names(), scaling.nodes().keys()
    time.sleep(8 if scaling.is_model else 600)
    assert (names(), scaling.nodes().keys()) == (steady, nodes)
    plane.patch(deployment, {"spec": {"replicas": 4}})
    scaling.until(lambda: not scaling.bought())


def test_an_extender_that_is_killed_during_a_scale_up_strands_nothing(plane, scaling):
    plane.create(*pool("outside", 1, cpu=2), policy(unit("a", 8), unit("b")))
    scaling.start(Pool("b"), Pool("a"))
    plane.create(web(24))
    scaling.until(lambda: len(scaling.stand_ins()) > 8)
    scaling.extender.kill()
    scaling.until(scaling.bought)
    scaling.extender.start()
    # While the webhook is down, an autoscaler may see a pod beside its stand-in, and buy for both.
    scaling.expect({"a": 8, "b": 16}, fewest={"a": 2, "b": 4}, beyond=6)


@pytest.mark.parametrize("autoscaler", AUTOSCALERS)
def test_a_node_that_is_busy_by_requests_is_emptied_by_use_and_removed_and_nothing_is_bought(plane, rig, autoscaler):
    load = {"strategy": "pack", "pollInterval": "500ms", "podPollInterval": "1s", "window": "1s"}
    rebalance = {"interval": "1s", "sustainedFor": "1s", "consolidate": {"enabled": True}}
    scaling = Scaling(rig, autoscaler, "emptying", {"load": load, "rebalance": rebalance})
    metrics = rig.metrics()
    metrics.nodes = lambda: dict.fromkeys(scaling.nodes(), 0.3)
    metrics.pods = lambda: {one["metadata"]["name"]: 0.2 for one in plane.pods()}
    scaling.start(Pool("a"), consolidates="when empty")
    plane.create(web(1, cpu=3), build.keeping("web", WEB, 1))
    scaling.until(lambda: scaling.placed() == {"a": 1})
    plane.create(*pool("own", 1, cpu=16), build.pod("bare", on="own-0"))
    scaling.until(lambda: scaling.placed() == {"own": 1} and not scaling.bought())
    scaling.linger()
    assert (scaling.placed(), scaling.bought(), len(plane.events("Rebalanced"))) == ({"own": 1}, {}, 1)

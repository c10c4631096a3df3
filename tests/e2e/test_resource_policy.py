"""ResourcePolicy under the real kube-scheduler and kube-controller-manager."""

import time
from collections import Counter

import pytest
import yaml

from tests.support import build
from tests.support.build import (
    CLASS,
    COST,
    HIGH,
    STAMP,
    TOLERATE_VIRTUAL,
    deployment,
    node,
    pod,
    pods,
    policy,
    pool,
    unit,
)
from tests.support.control_plane import collection_of
from tests.support.processes import ROOT, until

WEB = {"app": "web"}
both_wirings = pytest.mark.parametrize("verbs", [None, ("filter", "prioritize")], ids=["all verbs", "without bind"])


def scale(plane, replicas):
    plane.patch(deployment("web", 0), {"spec": {"replicas": replicas}})


def costs(plane):
    return {(one["spec"]["nodeName"][0], one["metadata"].get("annotations", {}).get(COST)) for one in plane.pods()}


def retries(extender):
    return extender.metric('extender_writes_total{purpose="retry"')


def test_a_deployment_scales_out_in_order_and_back_in_reverse(plane, rig):
    plane.create(*pool("a", 1), *pool("b", 2), *pool("c", 6), policy(unit("a", 3), unit("b", 3), unit("c")))
    plane.create(deployment("web", 2))
    extender = rig.start(controllers=True)
    rig.expect(a=2)
    for replicas, split in [(5, {"a": 3, "b": 2}), (9, {"a": 3, "b": 3, "c": 3})]:
        scale(plane, replicas)
        rig.expect(**split)
    assert costs(plane) == {("a", "100"), ("b", "99"), ("c", "98")}
    until(lambda: plane.get(policy())["status"]["units"] == [{"pods": 3}] * 3)
    plane.start_pods()
    writes = extender.metric("extender_writes_total")
    time.sleep(2.5)
    assert extender.metric("extender_writes_total") == writes
    assert extender.metric('extender_writes_total{purpose="marks"') == 0
    for replicas, split in [(7, {"a": 3, "b": 3, "c": 1}), (4, {"a": 3, "b": 1}), (2, {"a": 2})]:
        scale(plane, replicas)
        rig.expect(**split)


@both_wirings
def test_ten_replicas_go_to_ordinary_nodes_and_the_rest_to_virtual_ones(plane, rig, verbs):
    overflow = {"resource": "eci", "max": 4, "podLabels": {"tier": "burst"}, "podAnnotations": {"example.com/a": "b"}}
    plane.create(*pool("a", 3), build.virtual_node(), policy({"resource": "ecs", "max": 10}, overflow))
    plane.create(*pods("p", 20, WEB, tolerations=TOLERATE_VIRTUAL))
    rig.start(verbs=verbs)
    rig.expect(a=10, virtual=4, refused=6)

    def marks():
        there = [one["metadata"] for one in plane.pods() if one["spec"].get("nodeName") == "virtual"]
        return {
            (one["labels"].get("tier"), *map(one.get("annotations", {}).get, ("example.com/a", COST))) for one in there
        }

    until(lambda: marks() == {("burst", "b", "99")}, 0 if verbs is None else 20, marks)


def test_edits_move_no_pod_but_steer_the_next_and_keep_costs_in_line(plane, rig):
    plane.create(*pool("a", 1), *pool("b", 1), *pool("new", 1), policy(unit("a", 1), unit("b")))
    plane.create(pod("own", WEB, meta={"annotations": {COST: "7"}}))
    extender = rig.start()
    rig.expect(a=1)
    plane.create(pod("second", WEB))
    rig.expect(a=1, b=1)
    plane.patch(policy(), {"spec": {"units": [unit("new"), unit("a", 1), unit("b")]}})
    until(lambda: costs(plane) == {("a", "99"), ("b", "98")})
    plane.create(pod("third", WEB))
    rig.expect(a=1, b=1, new=1)

    extender.kill()
    plane.patch(policy(), {"spec": {"units": [unit("b"), unit("new"), unit("a", 1)]}})
    extender.start()
    until(lambda: costs(plane) == {("b", "100"), ("n", "99"), ("a", "98")})
    plane.delete(policy())
    until(lambda: costs(plane) == {("a", "7"), ("b", None), ("n", None)})
    assert not any(
        "scheduler-extender/" in key for one in plane.pods() for key in one["metadata"].get("annotations", {})
    )


def test_an_out_of_stock_class_falls_back_and_recovers(plane, rig):
    units = [{"resource": "acs", "podLabels": {CLASS: name}} for name in ("performance", "general-purpose")]
    virtual = build.virtual_node(annotations={"scheduler-extender/out-of-stock": "performance"})
    plane.create(virtual, policy(*units))
    rig.start(policy={"outOfStockFor": "4s"})

    def class_of_next(name):
        time.sleep(0.3)  # for the last change to reach our watch
        plane.create(pod(name, WEB, tolerations=TOLERATE_VIRTUAL))
        rig.expect(name, virtual=1)
        return plane.get(pod(name))["metadata"]["labels"][CLASS]

    assert class_of_next("declared") == "general-purpose"
    plane.patch(virtual, {"metadata": {"annotations": None}})
    assert class_of_next("restocked") == "performance"
    plane.patch(pod("restocked"), {"status": {"phase": "Failed", "reason": "ProviderFailed"}}, "/status")
    assert class_of_next("experienced") == "general-purpose"
    time.sleep(4)
    assert class_of_next("later") == "performance"


def two_pools(plane, when, cap=5, **spec):
    """The first unit is under its cap, but has room for only two pods."""
    plane.create(*pool("a", 1, cpu=2), *pool("b", 1), policy(unit("a", cap), unit("b"), whenTryNextUnits=when, **spec))


def test_lack_of_resources_moves_a_pod_on(plane, rig):
    two_pools(plane, {"policy": "LackResourceOrExceedMax"})
    plane.create(*pods("p", 4, WEB, cpu=1))
    rig.start()
    rig.expect(a=2, b=2)


def test_exceed_max_waits_for_nodes_until_the_cap_is_reached(plane, rig):
    two_pools(plane, {"policy": "ExceedMax"}, cap=3)
    plane.create(*pods("p", 5, WEB, cpu=1))
    extender = rig.start()
    rig.expect(a=2, refused=3)
    time.sleep(2)
    assert retries(extender) == 0
    plane.create(node("a-added", {"pool": "a"}))
    rig.expect(a=3, b=2)


def test_a_timeout_ends_the_wait_in_a_quiet_cluster_even_across_a_restart(plane, rig):
    two_pools(plane, {"policy": "TimeoutOrExceedMax", "timeout": "8s"})
    extender = rig.start()
    plane.create(*pods("fits", 2, WEB, cpu=1))
    rig.expect(a=2)
    plane.create(pod("waits", WEB, cpu=1))
    rig.expect(a=2, refused=1)
    extender.kill()
    extender.start()
    rig.expect(a=2, b=1)
    assert retries(extender) == 1


def test_no_terminating_waits_for_the_room_being_freed(plane, rig):
    two_pools(plane, {"policy": "LackResourceAndNoterminating"})
    plane.create(*pods("old", 2, WEB, cpu=1, on="a-0", terminationGracePeriodSeconds=600))
    plane.delete(pod("old-0"))
    rig.start()
    plane.create(*pods("new", 2, WEB, cpu=1))
    rig.expect("new", refused=2)
    plane.call("DELETE", collection_of(pod("old-0")) + "/old-0", {"gracePeriodSeconds": 0})
    rig.expect("new", a=1, b=1)


def test_a_raised_cap_and_a_cooled_ip_wake_only_the_pods_that_fit(plane, rig):
    plane.create(*pool("a", 1), *pool("b", 1, ips=1), policy(unit("a", 1)), *pods("cap", 10, WEB))
    plane.create(*pods("ip", 2, nodeSelector={"pool": "b"}))
    extender = rig.start(ip={"cooldown": "4s"})
    rig.expect(a=1, b=1, refused=10)
    plane.patch(policy(), {"spec": {"units": [unit("a", 3)]}})
    rig.expect(a=3, b=1, refused=8)
    assert retries(extender) <= 3
    plane.delete(next(one for one in plane.pods("ip") if "nodeName" in one["spec"]))
    time.sleep(2)
    assert rig.pools("ip") == {"refused": 1}
    rig.expect("ip", b=1)


@pytest.mark.parametrize("keys", [["pod-template-hash"], []], ids=["by revision", "shared caps"])
def test_a_rolling_update_with_surge_finishes_under_tight_caps(plane, rig, keys):
    plane.create(*pool("a", 1), *pool("b", 1), policy(unit("a", 2), unit("b", 1), matchLabelKeys=keys))
    plane.create(deployment("web", 3, strategy={"maxSurge": 1, "maxUnavailable": 0}))
    rig.start(controllers=True, policy={"rolloutStuckAfter": "1s"})
    rig.expect(a=2, b=1)
    plane.start_pods()
    plane.patch(deployment("web", 3), {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})

    def versions():
        plane.start_pods()
        return [one["metadata"]["labels"].get("version") for one in plane.pods()]

    until(lambda: versions() == ["2"] * 3, 60, versions)
    rig.expect(a=2, b=1)


def fill_with_victims(plane, *names):
    plane.call("POST", collection_of(HIGH), HIGH, allow=[409])
    plane.create(*(pod(f"victim-{name}", cpu=10, on=name) for name in names))


@pytest.mark.parametrize("names_only", [True, False], ids=["names", "whole objects"])
def test_preemption_kills_nothing_outside_the_pods_units(plane, rig, names_only):
    plane.create(*pool("a", 1), *pool("b", 1), *pool("other", 6), node("a-no-ips", {"pool": "a"}, SufficientIP="False"))
    fill_with_victims(plane, "a-0", "b-0", "a-no-ips", *(f"other-{index}" for index in range(6)))
    plane.create(policy(unit("a"), unit("b")))
    rig.scheduler(rig.extender(), nodeCacheCapable=names_only)
    for step, place in enumerate(["a", "b", "refused"]):
        plane.create(pod(f"p{step}", WEB, cpu=10, priorityClassName="high"))
        rig.expect(f"p{step}", **{place: 1})
    time.sleep(1)
    assert rig.pools("victim") == {"other": 6, "a": 1}


@pytest.mark.parametrize(("when", "place", "victims"), [("BeforeNextUnit", "a", 1), ("AfterAllUnits", "b", 2)])
def test_preempt_policy_decides_between_a_victim_and_the_next_unit(plane, rig, when, place, victims):
    plane.create(*pool("a", 1), *pool("b", 2), policy(unit("a"), unit("b"), preemptPolicy=when))
    fill_with_victims(plane, "a-0", "b-0")
    plane.create(pod("p", WEB, cpu=10, priorityClassName="high"))
    rig.start()
    rig.expect("p", **{place: 1})
    assert len(plane.pods("victim")) == victims
    assert plane.get(pod("victim-b-0"))


def test_a_pod_moves_on_when_preemption_in_the_earlier_unit_cannot_help(plane, rig):
    plane.create(*pool("a", 1), *pool("b", 2, cpu=20), policy(unit("a"), unit("b"), preemptPolicy="BeforeNextUnit"))
    fill_with_victims(plane, "a-0", "b-0")
    plane.create(pod("p", WEB, cpu=15, priorityClassName="high"))
    rig.start()
    until(lambda: rig.nodes("p") == {"b-1": 1})
    assert len(plane.pods("victim")) == 2


def test_a_nominated_node_does_not_hide_an_earlier_unit(plane, rig):
    plane.create(*pool("a", 1, cpu=1), *pool("b", 1), policy(unit("a"), unit("b")))
    plane.create(pod("small", WEB, cpu=1), pod("large", WEB, cpu=5))
    for name in ("small", "large"):
        plane.patch(pod(name), {"status": {"nominatedNodeName": "b-0"}}, "/status")
    rig.start()
    rig.expect("small", a=1)
    rig.expect("large", b=1)


@both_wirings
def test_killing_the_extender_mid_burst_breaks_no_cap(plane, rig, verbs):
    units = unit("a", 60, podLabels={"tier": "one"}), unit("a", 20, podLabels={"tier": "two"}), unit("b")
    plane.create(*pool("a", 4), *pool("b", 4, ips=10), policy(*units), *pods("p", 160, WEB, cpu="10m"))
    extender = rig.start(verbs=verbs)
    until(lambda: extender.metric('extender_decisions_total{result="passed"') > 5)
    extender.kill()
    assert rig.pools()["waiting"] > 0
    extender.start()
    rig.expect(a=80, b=40, refused=40)

    def tiers():
        return Counter(one["metadata"]["labels"].get("tier") for one in plane.pods() if one["spec"].get("nodeName"))

    until(lambda: tiers() == {"one": 60, "two": 20, None: 40}, what=tiers)
    if verbs:  # with the bind verb, a pod whose binding was cut short keeps the labels while it waits
        assert sum("tier" in one["metadata"]["labels"] for one in plane.pods()) == 80
    assert {rig.nodes()[f"b-{index}"] for index in range(4)} == {10}


def test_events_and_status_name_what_is_wrong(plane, rig):
    general = policy(unit("a"), name="general", selector={}, consumerRef={"name": "x"})
    untiered = [{"key": "tier", "operator": "DoesNotExist"}]
    broken = policy(unit("a", podLabels={"tier": "x"}), name="broken", matchExpressions=untiered)
    plane.create(*pool("a", 1), build.virtual_node(), policy({"resource": "eci"}, unit("a")), general, broken)
    plane.create(pod("p", WEB), pod("sampled", schedulerName="default-scheduler-sampled"))
    rig.start()
    rig.expect(a=2)
    assert "web applies, and not general" in until(lambda: plane.events("MultipleResourcePolicies"))[0]["message"]
    assert "virtual-kubelet.io/provider" in until(lambda: plane.events("MissingToleration"))[0]["message"]
    assert until(lambda: plane.events("SampledProfile"))[0]["involvedObject"]["name"] == "sampled"
    assert plane.get(pod("p"))["metadata"]["annotations"][STAMP].startswith("web/")

    def ready(one):
        return until(lambda: plane.get(one).get("status"))["conditions"][0]

    assert ready(policy())["status"] == "True"
    assert ready(general)["message"] == "consumerRef is not supported"
    assert (ready(broken)["reason"], "units[0].podLabels" in ready(broken)["message"]) == ("Invalid", True)
    assert "broken does not apply" in until(lambda: plane.events("InvalidResourcePolicy"))[0]["message"]


@pytest.mark.parametrize(
    "faulty",
    [
        policy(),
        policy(unit("a", -1)),
        policy({"resource": "vm"}),
        policy(unit("a", maxResources={"cpu": "lots"})),
        policy(unit("a"), whenTryNextUnits={"timeout": "soon"}),
        policy(unit("a"), preemptPolicy="Always"),
    ],
)
def test_the_crd_refuses_a_malformed_policy(plane, faulty):
    assert plane.call("POST", collection_of(faulty), faulty, allow=[422]) is None


@pytest.mark.parametrize("file", sorted((ROOT / "deploy/examples").glob("*.yaml")), ids=lambda file: file.stem)
def test_the_examples_apply(plane, file):
    for manifest in yaml.safe_load_all(file.read_text()):
        assert plane.call("POST", collection_of(manifest) + "?dryRun=All&fieldValidation=Strict", manifest)

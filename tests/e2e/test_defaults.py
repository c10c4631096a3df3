"""The chart with no values and no autoscaler. Stock runs the same cases where it has a say."""

import time
from collections import Counter

import pytest
import yaml

from tests.e2e.scaling import OURS, WEB, Scaling, web
from tests.support import build
from tests.support.autoscalers import Kubelets
from tests.support.build import HIGH, ZONE, budget, node, pod, policy, pool, spread_over, unit
from tests.support.control_plane import collection_of
from tests.support.processes import ROOT, until

CAPACITY = "karpenter.sh/capacity-type"
EXAMPLE = next(yaml.safe_load_all((ROOT / "deploy/examples/spot-with-share.yaml").read_text()))
EXAMPLE["spec"]["selector"] = WEB
SPREAD = {"topologySpreadConstraints": spread_over(ZONE, WEB)}
beside_stock = pytest.mark.parametrize("is_stock", [True, False], ids=["stock", "ours"])


def start(rig, is_stock=False, **options):
    site, plane = Scaling(rig, None), rig.plane
    site.patience = 25  # far less than any policy's wait
    if is_stock:
        rig.enter_context(plane.controller_manager()), rig.enter_context(Kubelets(plane))
        config = rig.release.scheduler_config("") | {"extenders": [], "leaderElection": {"leaderElect": False}}
        rig.enter_context(plane.scheduler(config | {"profiles": [{"schedulerName": OURS}]}))
    else:
        site.start(**options)
    return site


def capacity(kind, zones, count=2):
    return [node(f"{kind}-{zone}{n}", {CAPACITY: kind}, zone=zone, cpu=16) for zone in zones for n in range(count)]


def runs(site, count):
    site.until(lambda: [one["status"]["phase"] for one in site.plane.pods("web")] == ["Running"] * count)


def scale(site, count, name="web"):
    site.plane.patch(build.deployment(name, 0), {"spec": {"replicas": count}})


@beside_stock
def test_a_zone_outside_the_units_is_no_spread_domain(plane, rig, is_stock):
    plane.create(
        *pool("a", 2, zone="a"), *pool("b", 2, zone="b"), *pool("c", 1, zone="c"), policy(unit("a"), unit("b"))
    )
    site = start(rig, is_stock)
    plane.create(web(10, **SPREAD))
    runs(site, 10)
    assert is_stock or site.placed() == {"a": 5, "b": 5}


@beside_stock
@pytest.mark.parametrize("spec", [SPREAD, {"nodeSelector": {CAPACITY: "spot"}}], ids=["spread", "selector"])
def test_the_example_leaves_no_pod_waiting_for_a_unit_that_cannot_take_it(plane, rig, is_stock, spec):
    plane.create(*capacity("spot", "ab"), *capacity("on-demand", "abc"), EXAMPLE)
    site = start(rig, is_stock)
    plane.create(web(30, **spec))
    runs(site, 30)
    print(site.placed(CAPACITY), site.placed(ZONE))


@beside_stock
def test_the_pods_of_a_lost_spot_pool_take_the_last_resort_at_once(plane, rig, is_stock):
    plane.create(*(spot := capacity("spot", "abc")), *capacity("on-demand", "abc"), EXAMPLE)
    site = start(rig, is_stock)
    plane.create(web(30))
    runs(site, 30)
    assert is_stock or site.placed(CAPACITY) == {"on-demand": 9, "spot": 21}
    for one in spot:
        plane.delete(one)
    for one in (one for one in plane.pods() if one["spec"]["nodeName"].startswith("spot")):
        plane.delete(one)
    site.until(lambda: site.placed(CAPACITY) == {"on-demand": 30})
    assert not site.leftovers()


def costs(plane, prefix):
    return sorted(int(one["metadata"].get("annotations", {}).get(build.COST, 0)) for one in plane.pods(prefix))


def test_shares_scale_in_with_their_zones_even(plane, rig):
    shares = policy(*EXAMPLE["spec"]["units"], selector={})
    plane.create(*capacity("spot", "abc"), *capacity("on-demand", "abc"), shares)
    site, names = start(rig), [f"web{letter}" for letter in "abcde"]
    plane.create(*(build.deployment(name, 12, schedulerName=OURS) for name in names))
    runs(site, 60)
    until(lambda: all(costs(plane, name) == list(range(989, 1001)) for name in names))
    time.sleep(2)  # for the last plan
    for name in names:
        scale(site, 3, name)
    runs(site, 15)
    for name in names:
        assert sorted(one["spec"]["nodeName"][-2] for one in plane.pods(name)) == ["a", "b", "c"]


def test_a_scale_in_moves_a_workload_toward_a_cap_that_was_lowered(plane, rig):
    plane.create(*pool("a", 2), *pool("b", 2), policy(unit("a", 6), unit("b")))
    site = start(rig)
    plane.create(web(10))
    runs(site, 10)
    plane.patch(policy(), policy(unit("a", 2), unit("b")))
    until(lambda: costs(plane, "web")[:4] == [1] * 4)
    scale(site, 5)
    site.until(lambda: site.placed() == {"a": 2, "b": 3})


def test_an_edit_that_strands_pods_has_a_deployment_replace_them_and_tells_a_job(plane, rig):
    plane.create(*pool("a", 1, zone="z", cpu=2), *pool("b", 1, zone="z"), policy(unit("a")))
    site = start(rig)
    plane.create(web(5, **SPREAD))
    site.until(lambda: site.placed() == {"a": 2, "pending": 3})
    running = {one["metadata"]["uid"] for one in plane.pods() if "nodeName" in one["spec"]}
    plane.create(pod("batch", WEB, cpu=1, meta=build.owned_by("Job", "batch"), schedulerName=OURS, **SPREAD))
    plane.patch(policy(), policy(unit("a"), unit("b")))
    site.until(lambda: site.placed() == {"a": 2, "b": 3})
    (event,) = until(lambda: plane.events("OutdatedUnitAffinity"))
    assert (event["involvedObject"]["name"], "Job" in event["message"]) == ("batch", True)
    assert running <= {one["metadata"]["uid"] for one in plane.pods()} and plane.pods("batch")
    assert len(plane.events("EvictedForUnitAffinity")) == 3


def test_a_webhook_that_is_not_reached_costs_one_pending_pod_and_no_more(plane, rig):
    plane.create(*pool("a", 1, zone="a"), *pool("c", 1, zone="c"), policy(unit("a")))
    start(rig, has_webhook=False)
    plane.create(web(5, **SPREAD))
    (event, *_) = until(lambda: plane.events("OutdatedUnitAffinity"))
    assert ("webhook did not reach" in event["message"], len(plane.events("EvictedForUnitAffinity"))) == (True, 1)


@beside_stock
def test_preemption_spares_a_pod_whose_budget_allows_no_disruption(plane, rig, is_stock):
    plane.call("POST", collection_of(HIGH), HIGH, allow=[409])
    plane.create(*pool("a", 1), *pool("b", 1), policy(unit("a"), unit("b")), budget("db", {"app": "db"}))
    plane.create(pod("db", {"app": "db"}, cpu=10, on="a-0"), pod("other", cpu=10, on="b-0"))
    site = start(rig, is_stock)
    plane.create(web(1, priorityClassName="high"))
    site.until(lambda: site.placed() == {"b": 1})
    assert (len(plane.pods("db")), plane.pods("other")) == (1, [])


def test_an_invalid_edit_frees_no_pod_of_its_cap_even_after_a_restart(plane, rig):
    def ready():
        return plane.get(policy()).get("status", {}).get("conditions", [{}])[0].get("reason")

    plane.create(*pool("a", 1), *pool("b", 1), policy(unit("a", 2)))
    site = start(rig)
    until(lambda: ready() == "InForce")
    untiered = [{"key": "tier", "operator": "DoesNotExist"}]  # a contradiction that the CRD cannot see
    plane.patch(policy(), policy(unit("a", 9, podLabels={"tier": "x"}), matchExpressions=untiered))
    until(lambda: ready() == "Invalid")
    site.extender.kill(), site.extender.start(), site.extender.ready()
    plane.create(web(4))
    site.until(lambda: site.placed() == {"a": 2, "pending": 2} and site.reasons() == Counter(Unschedulable=2))

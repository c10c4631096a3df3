"""Evictions that come first, through the real Eviction API, with the real controllers making the replacements."""

import time
from collections import Counter

import pytest

from tests.support import build
from tests.support.build import deployment, node, policy, unit
from tests.support.processes import until
from tests.support.volumes import database, provision_volumes

CORES = {"big": 2.5, "small": 0.5}  # used by one replica
LOAD = {"pollInterval": "500ms", "window": "2s", "expiry": "4s"}
REBALANCE = {
    "enabled": True,
    "replaceFirst": False,
    "interval": "1s",
    "sustainedFor": "2s",
    "highThresholds": {"cpu": 70},
}


@pytest.fixture
def metrics(plane, rig):
    """A node of ten cores, 80% used by two big replicas and six small ones, and two cool nodes."""
    plane.create(node("hot"), deployment("big", 2), deployment("small", 6))
    rig.enter_context(plane.controller_manager())
    with rig.scheduler(None):
        rig.expect(hot=8)
    plane.create(node("cool-1"), node("cool-2"))
    api = rig.metrics()
    api.background = {"hot": 0, "cool-1": 1, "cool-2": 2}

    def of_pods():
        plane.start_pods()
        return {one["metadata"]["name"]: CORES[one["metadata"]["labels"]["app"]] for one in plane.pods()}

    def of_nodes():
        plane.start_pods()
        used = Counter(api.background)
        for one in plane.pods():
            used[one["spec"].get("nodeName", "")] += CORES[one["metadata"]["labels"]["app"]]
        return used

    api.pods, api.nodes = of_pods, of_nodes
    return api


def names(plane):
    return {one["metadata"]["name"] for one in plane.pods()}


def test_a_hot_node_cools_by_one_eviction_and_a_restart_forgets_nothing(plane, rig, metrics):
    before = names(plane)
    extender = rig.start(load=LOAD, rebalance=REBALANCE)
    until(lambda: rig.nodes() == {"hot": 7, "cool-1": 1}, what=rig.nodes)
    (evicted,) = before - names(plane)
    assert evicted.startswith("big")
    (event,) = until(lambda: plane.events("Rebalanced"))
    assert event["involvedObject"]["name"] == evicted
    assert all(figure in event["message"] for figure in ("cool-1", "cpu at 80%", "threshold 70%", "2500m"))

    extender.kill()
    after, asked = names(plane), metrics.pod_requests
    extender.start()
    extender.ready()
    metrics.background["cool-1"] = 6  # hot now, and only the replacement could relieve it
    time.sleep(7)
    assert (names(plane), metrics.pod_requests) == (after, asked)


def test_a_disruption_budget_holds_and_other_pods_go_instead(plane, rig, metrics):
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "big"}}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "big"}, "spec": spec}
    plane.create(budget)
    before = names(plane)
    rig.start(load=LOAD, rebalance=REBALANCE)
    until(lambda: rig.pools() == {"hot": 6, "cool": 2}, what=rig.nodes)
    time.sleep(4)
    assert [name[:5] for name in before - names(plane)] == ["small"] * 2


@pytest.mark.parametrize("situation", ["hot everywhere", "stale readings", "dry run", "nothing hot"])
def test_nothing_is_evicted(plane, rig, metrics, situation):
    rebalance = REBALANCE | {"dryRun": situation == "dry run"}
    if situation == "hot everywhere":
        metrics.background |= {"cool-1": 7.5, "cool-2": 6.8}
    elif situation == "stale readings":
        metrics.frozen_at = time.time()
    elif situation == "nothing hot":
        rebalance["highThresholds"] = {"cpu": 85}
    before = names(plane)
    rig.start(load=LOAD, rebalance=rebalance)
    time.sleep(6)
    assert names(plane) == before
    assert (metrics.pod_requests > 0) == (situation in ("hot everywhere", "dry run"))
    assert len(plane.events("WouldRebalance")) == (situation == "dry run")


def test_pods_return_to_the_earlier_unit_and_pinned_ones_stay(plane, rig):
    plane.create(*build.pool("cheap", 2, ips=1), *build.pool("dear", 2))
    plane.create(policy(unit("cheap"), unit("dear"), selector={"tier": "web"}))
    plane.create(deployment("web", 5, {"app": "web", "tier": "web"}))
    plane.create(deployment("pinned", 2, {"app": "pinned", "tier": "web"}, on="dear-0"))
    returning = {"enabled": True, "interval": "500ms", "returnToEarlierUnit": {"enabled": True, "roomFor": "2s"}}
    rig.start(controllers=True, load={"source": "none"}, rebalance=returning)
    rig.expect("web", cheap=2, dear=3)
    pinned = {one["metadata"]["name"] for one in plane.pods("pinned")}
    plane.create(node("cheap-new", {"pool": "cheap"}, ips=2))
    until(lambda: plane.start_pods() or rig.pools("web") == {"cheap": 4, "dear": 1}, what=rig.nodes)
    time.sleep(2)
    assert len(plane.events("Rebalanced")) == 2
    assert pinned <= names(plane)


def test_pods_return_while_pod_metrics_fail(plane, rig, metrics):
    metrics.serves_pods = False
    metrics.background |= {"cheap-0": 0, "dear-0": 0}
    plane.create(*build.pool("dear", 1), policy(unit("cheap"), unit("dear"), selector={"tier": "web"}))
    returning = {"sustainedFor": "0s", "returnToEarlierUnit": {"enabled": True, "roomFor": "2s"}}
    rig.start(load=LOAD, rebalance=REBALANCE | returning)
    plane.create(deployment("small-web", 2, {"app": "small", "tier": "web"}))
    until(lambda: rig.pools() == {"hot": 8, "dear": 2}, what=rig.nodes)
    plane.create(*build.pool("cheap", 1))
    until(lambda: rig.pools() == {"hot": 8, "cheap": 1, "dear": 1}, what=rig.nodes)
    assert metrics.pod_requests > 0


def returning(rig):
    config = {"enabled": True, "interval": "500ms", "returnToEarlierUnit": {"enabled": True, "roomFor": "1s"}}
    rig.start(controllers=True, load={"source": "none"}, rebalance=config)


def test_production_pods_move_within_their_constraints(plane, rig):
    """A zone spread, anti-affinity and an emptyDir in a Deployment; zonal disks in a StatefulSet."""
    labels = {"app": "web", "tier": "web"}
    web = deployment("web", 3, labels, affinity=build.keeps_apart(labels), volumes=[{"name": "tmp", "emptyDir": {}}])
    web["spec"]["template"]["spec"]["topologySpreadConstraints"] = build.spread_over(build.ZONE, labels)
    web["spec"]["template"]["metadata"]["annotations"] = {"scheduler-extender/evict": "true"}
    db = database(plane, 3)
    db["spec"]["template"]["metadata"]["annotations"] = {"scheduler-extender/evict": "true"}
    plane.create(*(node(f"{zone}-dear", {"pool": "dear"}, zone=zone) for zone in "abc"), web, db)
    plane.create(policy(unit("cheap"), unit("dear"), selector={}))
    returning(rig)
    until(lambda: provision_volumes(plane) or plane.start_pods() or rig.pools() == {"a": 2, "b": 2, "c": 2})
    plane.create(*(node(f"a-cheap{index}", {"pool": "cheap"}, zone="a") for index in range(2)))
    until(lambda: plane.start_pods() or sum("cheap" in name for name in rig.nodes().elements()) == 2, what=rig.nodes)
    until(lambda: plane.start_pods() or len(plane.events("Rebalanced")) == 2)
    time.sleep(1)
    assert (rig.pools(), len(plane.events("Rebalanced"))) == ({"a": 2, "b": 2, "c": 2}, 2)


@pytest.mark.parametrize("kind", ["job", "fluid volume"])
def test_no_pod_is_evicted_that_would_fail_or_come_back(plane, rig, kind):
    stays = deployment("stays", 2, {"app": "stays"}, pvcs=["data"] * (kind != "job"))
    if kind == "job":
        template = stays["spec"]["template"]
        template["spec"]["restartPolicy"] = "Never"
        stays |= {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "spec": {"parallelism": 2, "backoffLimit": 0, "template": template},
        }
        rig.callback(lambda: [plane.patch(one, {"metadata": {"finalizers": None}}) for one in plane.pods()])
    volume = build.volume("data")
    volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [build.is_in("pool", "dear")]}}
    plane.create(*build.pool("dear", 1), policy(unit("cheap"), unit("dear"), selector={}), volume, build.pvc("data"))
    plane.create(stays, deployment("moves", 2))
    returning(rig)
    rig.expect(dear=4)
    plane.start_pods()
    plane.create(*build.pool("cheap", 2))
    until(lambda: plane.start_pods() or plane.events("Rebalanced"))
    time.sleep(1.5)
    assert {one["involvedObject"]["name"][:5] for one in plane.events("Rebalanced")} == {"moves"}

"""Each source of IP limits, beside a kubelet that fails sandboxes as the CNI would."""

import json
import time
from functools import cache

import pytest

from tests.support.build import HIGH, deployment, node, pod, pods, pool
from tests.support.chart import Release
from tests.support.cni import (
    AZURE_CRD,
    CILIUM_CRD,
    Kubelet,
    addresses,
    aws_node,
    cilium_config,
    cilium_node,
    cilium_pools,
    ec2_node,
    network_config,
    with_cidrs,
)
from tests.support.control_plane import collection_of
from tests.support.processes import extender_command, until, write_yaml

EVERYTHING = {"sources": ["terway", "events", "cilium", "azure", "pod-cidr"], "evictStuckPods": True, "publish": True}
QUICK = {"sources": ["events"], "stuckAfter": "2s"}
ENI = {"eni": {"instance-type": "m5.large"}}


@cache
def granted(plane):
    return Release(plane, "ips", config={"ip": EVERYTHING}).kubeconfig


def without_rights(plane):
    return Release(plane, "terway", config={"ip": {"sources": "terway"}}, autoscaling={"enabled": False}).kubeconfig


def start(rig, **ip):
    return rig.start(kubeconfig=granted(rig.plane), controllers=True, ip=ip)


def limit_series(name, source):
    return f'extender_node_ip_limit{{node="{name}",source="{source}"}}'


@pytest.fixture
def crds(plane, rig):
    for crd in (CILIUM_CRD, AZURE_CRD):
        plane.install(crd)
        rig.callback(plane.uninstall, crd)


def by_cilium():
    nodes = node("pool"), with_cidrs(node("kube"), "10.1.0.0/29"), node("eni"), node("stalled"), node("multi")
    published = [
        cilium_node("pool", {"podCIDRs": ["10.0.0.0/28"]}),
        cilium_node("kube"),
        cilium_node("eni", {"pool": addresses(4), "max-allocate": 9}, used=2, **ENI),
        cilium_node("stalled", {"pool": addresses(5), "pre-allocate": 8}, used=2, **ENI),
        cilium_node("multi", cilium_pools("10.2.0.0/29", needed=16)),
    ]
    return [*nodes, *published], {"pool": 12, "kube": 4, "eni": 7, "stalled": 3, "multi": 4}


def by_azure():
    published = [
        network_config("dynamic", 9, addresses(4)),
        network_config("full", 30, addresses(6), released=1, status="NCUpdateSubnetFullError"),
        network_config("overlay", assignmentMode="static", type="overlay", primaryIP="10.2.0.0/29"),
    ]
    return [*map(node, ("dynamic", "full", "overlay")), *published], {"dynamic": 9, "full": 5, "overlay": 8}


def by_pod_cidr():
    return [with_cidrs(node("a"), "10.0.0.0/28"), with_cidrs(node("b"), "10.0.1.0/29")], {"a": 13, "b": 5}


@pytest.mark.usefixtures("crds")
@pytest.mark.parametrize(("source", "case"), [("cilium", by_cilium), ("azure", by_azure), ("pod-cidr", by_pod_cidr)])
def test_a_burst_fills_each_limit_exactly_and_the_tools_show_it(plane, rig, tmp_path, source, case):
    manifests, limits = case()
    plane.create(*manifests)
    extender = start(rig, sources=[source], stuckAfter="500ms")
    kubelet = rig.enter_context(Kubelet(plane, limits))
    until(lambda: {name: extender.metric(limit_series(name, source)) for name in limits} == limits)
    plane.create(*pods("p", sum(limits.values()) + 10))
    until(lambda: kubelet.running() == limits)
    assert (rig.settled()["refused"], kubelet.failed) == (10, set())

    config = write_yaml(tmp_path / "config.yaml", {"ip": {"sources": [source]}})
    (snapshot := tmp_path / "snapshot.yaml").write_text(
        extender_command("snapshot", "--kubeconfig", plane.kubeconfig, "--config", config).stdout
    )
    shown = json.loads(extender_command("explain", "p-0", "--json", "--cluster", snapshot).stdout)["ipLimits"]
    steady = {name: limit for name, limit in limits.items() if name not in ("stalled", "multi")}
    assert {one["node"]: one["limit"] for one in shown if source in one["source"] + one["basis"]} == steady


def four_cnis(plane):
    """Every node has a pod CIDR, and a CiliumNode, which only one of them goes by."""
    nodes = node("cilium"), node("azure"), ec2_node("eks", "t3.medium"), node("terway", ips=6)
    plane.create(*(with_cidrs(one, f"10.9.{index}.0/30") for index, one in enumerate(nodes)))
    published = [cilium_node(one["metadata"]["name"], {"podCIDRs": ["10.0.0.0/28"]}) for one in nodes]
    return [*published, cilium_config(), network_config("azure", 9, addresses(4)), aws_node("eks")]


FOUR_LIMITS = {"cilium": 12, "azure": 9, "eks": 15, "terway": 6}


def test_with_no_config_four_cnis_that_are_installed_later_each_get_exactly_their_ips(plane, rig, request, tmp_path):
    published = four_cnis(plane)
    extender = rig.start(kubeconfig=Release(plane, "plain").kubeconfig)
    request.getfixturevalue("crds")
    plane.create(*published)
    rig.callback(plane.delete, cilium_config())
    rig.callback(plane.delete, aws_node("eks"))
    series = {name: limit_series(name, name.replace("eks", "aws")) for name in FOUR_LIMITS}
    until(lambda: {name: extender.metric(one) for name, one in series.items()} == FOUR_LIMITS)
    kubelet = rig.enter_context(Kubelet(plane, FOUR_LIMITS, ranges={"eks": "192.168.0.0/19"}))
    plane.create(*pods("p", 52))
    until(lambda: kubelet.running() == FOUR_LIMITS, what=kubelet.running)
    assert (rig.settled("p")["refused"], kubelet.failed, extender.metric("extender_broken_objects")) == (10, set(), 0)

    (snapshot := tmp_path / "snapshot.yaml").write_text(
        extender_command("snapshot", "--kubeconfig", plane.kubeconfig).stdout
    )
    for source in (("--cluster", snapshot), ("--kubeconfig", plane.kubeconfig)):
        shown = json.loads(extender_command("explain", "p-0", "--json", *source).stdout)["ipLimits"]
        assert {one["node"]: one["limit"] for one in shown} == FOUR_LIMITS


@pytest.mark.usefixtures("crds")
def test_stock_overfills_some_of_the_same_four_nodes(plane, rig):
    plane.create(*four_cnis(plane))
    rig.callback(plane.delete, cilium_config()), rig.callback(plane.delete, aws_node("eks"))
    rig.scheduler(None)
    plane.create(*pods("p", 42))
    placed = rig.settled("p")
    print(placed, FOUR_LIMITS)
    assert any(placed[name] > limit for name, limit in FOUR_LIMITS.items())


def test_with_no_config_a_node_that_looks_idle_gets_no_new_workload_once_a_pod_has_failed_there(plane, rig):
    plane.create(node("dry"), *pool("wet", 2), pod("stuck", on="dry"))
    plane.create(*(pod(f"old-{index}", cpu=4, on=f"wet-{index}") for index in range(2)))
    kubelet = rig.enter_context(Kubelet(plane, {"dry": 0}))
    until(lambda: kubelet.failed)
    rig.start()
    plane.create(*(pod(f"new-{index}", {"app": f"app-{index}"}) for index in range(18)))
    rig.expect("new", wet=18)


def test_stock_sends_pods_to_a_node_without_ips_and_leaves_them_there(plane, rig):
    plane.create(node("dry"), node("wet"))
    rig.enter_context(plane.controller_manager())
    rig.scheduler(None)
    kubelet = rig.enter_context(Kubelet(plane, {"dry": 2}))
    plane.create(deployment("web", 10))
    until(lambda: len(kubelet.failed) == 3)
    assert (rig.nodes(), kubelet.running()["dry"]) == ({"dry": 5, "wet": 5}, 2)


@pytest.mark.parametrize("cni", ["aws", "host-local"])
def test_an_unannounced_exhaustion_is_learnt_and_the_node_is_used_again_later(plane, rig, cni):
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
    plane.create(node("dry"), node("wet"), budget | {"spec": {"maxUnavailable": 0, "selector": {}}})
    extender = start(rig, **QUICK, learntFor="6s", evictStuckPods=True)
    kubelet = rig.enter_context(Kubelet(plane, {"dry": 2}, cni))
    plane.create(deployment("web", 10))
    until(lambda: extender.metric(limit_series("dry", "events")) == 2)
    plane.create(*pods("later", 4))
    until(lambda: kubelet.running() == {"dry": 2, "wet": 12}, what=kubelet.running)
    until(lambda: len(plane.events("EvictedForIp")) == len(kubelet.failed) == 3)
    kubelet.ips.clear()
    plane.create(*pods("tied", 6, nodeSelector={"kubernetes.io/hostname": "dry"}))
    until(lambda: kubelet.running("tied") == {"dry": 6})


def test_a_pod_that_must_stay_stuck_is_told_why_and_explained(plane, rig, tmp_path):
    plane.create(node("dry"), node("wet"))
    start(rig, **QUICK, evictStuckPods=True)
    rig.enter_context(Kubelet(plane, {"dry": 0}))
    plane.create(deployment("tied", 1, nodeSelector={"kubernetes.io/hostname": "dry"}))
    assert "no other node" in until(lambda: plane.events("StuckWithoutIp"))[0]["message"]
    flags = "--kubeconfig", plane.kubeconfig, "--config", write_yaml(tmp_path / "config.yaml", {"ip": QUICK})
    said = extender_command("explain", plane.pods()[0]["metadata"]["name"], *flags).stdout
    assert "has failed to get an IP on dry" in said
    assert "0 of 0 IPs in use (events" in said


def test_a_pool_that_grows_slowly_loses_no_capacity_and_no_pod(plane, rig):
    plane.create(node("slow"), node("wet"))
    extender = start(rig, **QUICK | {"stuckAfter": "3s"}, evictStuckPods=True)
    kubelet = rig.enter_context(Kubelet(plane, {"slow": 0}))
    plane.create(deployment("web", 16))
    until(lambda: kubelet.failed)
    for ips in range(1, 9):
        time.sleep(0.8)
        kubelet.ips["slow"] = ips
        assert not extender.metric("extender_node_ip_limit{")
    until(lambda: kubelet.running() == {"slow": 8, "wet": 8})
    assert not plane.events("EvictedForIp")


@pytest.mark.parametrize("fault", ["absent", "forbidden", "malformed"])
def test_a_source_that_cannot_be_read_blocks_no_pod_and_is_reported(plane, rig, request, fault):
    if fault != "absent":
        request.getfixturevalue("crds")
        cidrs = ["10.0.0.0/30"] if fault == "forbidden" else ["nonsense"]
        plane.create(cilium_node("a", {"podCIDRs": cidrs}), network_config("a", 1 if fault == "forbidden" else "many"))
    plane.create(node("a"))
    kubeconfig = granted(plane) if fault != "forbidden" else without_rights(plane)
    extender = rig.start(kubeconfig=kubeconfig, ip={"sources": ["cilium", "azure", "events"]})
    plane.create(*pods("p", 3))
    rig.expect(a=3)
    until(lambda: extender.metric("extender_broken_objects") == (3 if fault == "forbidden" else 2))
    assert all(kind in extender.log() for kind in ("CiliumNode", "NodeNetworkConfig"))


def test_the_condition_is_published_where_nobody_else_does_and_taken_back(plane, rig):
    def conditions():
        found = ((one["metadata"]["name"], one["status"]) for one in plane.call("GET", "/api/v1/nodes")["items"])
        return {
            name: [one["status"] for one in status["conditions"] if one["type"] != "Ready"] for name, status in found
        }

    plane.create(node("ours", ips=1), node("theirs", ips=0, SufficientIP="True"), pod("holder", on="ours"))
    extender = start(rig, publish=True)
    until(lambda: conditions() == {"ours": ["False"], "theirs": ["True"]})
    plane.delete(pod("holder"))
    until(lambda: conditions() == {"ours": ["True"], "theirs": ["True"]})
    extender.kill()
    assert (
        "condition on ours"
        in extender_command("clean-up", "--scheduler-name=", "--kubeconfig", plane.kubeconfig).stdout
    )
    assert conditions() == {"ours": [], "theirs": ["True"]}


@pytest.mark.parametrize("has_candidate", [True, False])
def test_a_pod_preempts_for_an_ip_once_kube_scheduler_has_any_candidate(plane, rig, has_candidate):
    plane.call("POST", collection_of(HIGH), HIGH, allow=[409])
    plane.create(*pool("a", 1, ips=2), *pods("holder", 2, on="a-0"))
    if has_candidate:
        plane.create(node("b", ips=0), pod("bystander", cpu=10, on="b", hostNetwork=True))
    rig.start()
    plane.create(pod("high", priorityClassName="high"))
    rig.expect("high", **{"a" if has_candidate else "refused": 1})
    assert (len(plane.pods("holder")), len(plane.pods("bystander"))) == (2 - has_candidate, has_candidate)

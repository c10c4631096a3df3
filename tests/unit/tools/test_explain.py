"""Explanations, from files and the demo."""

import json
import time

import pytest

from extender.features.registry import Config, new_cluster
from extender.kube import objects
from extender.kube.convert import convert
from extender.tools.explain.explanation import explain
from extender.tools.explain.subject import from_files
from extender.tools.explain.terminal import print_explanation
from tests.support import build
from tests.support.build import node, pod, policy, reading, unit
from tests.support.processes import extender_command, write_yaml
from tests.support.scene import replica
from tests.support.world import World

WEB = {"app": "web"}


def explained(world, manifest):
    return explain(world.cluster, convert(manifest, objects.Pod), world.now)


def test_it_agrees_with_the_verbs_and_takes_no_claim():
    nodes = [node("cache", build.cached("data"), zone="a"), node("near", zone="a"), node("far", zone="b")]
    world = World(*nodes, build.pvc("data"), reading("cache", 5), reading("near", 1))
    for manifest in (pod("p", pvcs=["data"]), pod("p")):
        best = explained(world, manifest).best
        assert best[0].name == world.passing(manifest)[0]
        assert {one.name: one.score for one in best} == world.scores(manifest)
        assert all(one.total == pytest.approx(one.cache + one.load + one.cache_node, abs=0.02) for one in best)
    assert not world.cluster.reservations.open


def test_refusals_are_grouped_with_their_figures():
    nodes = node("full", ips=1), node("hot"), node("small", cpu=1), node("fine")
    world = World(*nodes, pod("old", on="full"), reading("hot", 7), load={"thresholds": {"cpu": 65}})
    figures = {(one.rule, one.nodes[0].figures) for one in explained(world, pod("p", cpu=2)).refused}
    assert figures == {
        ("ip", "1 of 1 IPs in use (terway: annotation k8s.aliyun.com/max-available-ip)"),
        ("load", "cpu 87% with the pod, limit 65%"),
        ("kube-scheduler", "1000m free, 2000m requested"),
    }


def test_a_pending_pod_is_told_only_what_would_help():
    taints = [{"key": "own", "effect": "NoSchedule"}]
    nodes = node("a", {"pool": "a"}), node("b", {"pool": "b"}, taints=taints), node("outside", cpu=0)
    world = World(*nodes, policy(unit("a", 1), unit("b")), pod("old", WEB, on="a"))
    assert explained(world, pod("p", WEB)).would_have_to_change == [
        "raise the unit's max or maxResources, or remove one of its pods (node a)",
        "add a toleration, or remove the taint or cordon (node b)",
    ]


def test_a_missing_toleration_and_the_pods_own_broken_policy_are_named():
    broken = [policy(unit("a", -1), name=name, selector={"app": name}) for name in ("web", "other")]
    world = World(node("a"), build.virtual_node(), policy({"resource": "eci"}, name="good"), *broken)
    answer = explained(world, pod("p", WEB))
    assert "add a toleration, or remove the taint or cordon (node virtual)" in answer.would_have_to_change
    assert [note.split(":")[0] for note in answer.notes if "ignored" in note] == ["ResourcePolicy default/web"]


def test_a_bound_pod_is_not_in_its_own_way():
    old = pod("old", WEB, on="a")
    world = World(node("a", {"pool": "a"}, ips=1), policy(unit("a", 1)), old, ip={"cooldown": "30s"})
    answer = explained(world, old)
    assert (answer.current_node, answer.schedulable, answer.unit) == ("a", True, 1)


@pytest.mark.parametrize("kind", ["Deployment", "Job", "CronJob"])
def test_a_workloads_manifest_stands_for_its_pod(tmp_path, kind):
    workload = build.deployment("web", 3) | {"kind": kind}
    if kind == "CronJob":
        workload["spec"] = {"jobTemplate": {"spec": workload["spec"]}}
    file = write_yaml(tmp_path / "web.yaml", {"kind": "Service"}, workload)
    answer = json.loads(extender_command("explain", file, "--demo", "--json").stdout)
    assert (answer["policy"], answer["unit"], answer["best"][0]["name"]) == ("default/web", 1, "onprem-1")


def test_a_pod_in_another_namespace_is_pointed_out():
    result = extender_command("explain", "web-2", "-n", "other", "--demo", check=False)
    assert (result.returncode, "did you mean default/web-2?" in result.stderr) == (2, True)


@pytest.fixture
def told(tmp_path, capsys):
    """The explanation of the pod `p` in a file of these manifests, and the lines that are printed."""

    def tell(*manifests, subject="p", namespace=None, **config):
        cluster, file = new_cluster(Config.model_validate(config)), write_yaml(tmp_path / "cluster.yaml", *manifests)
        answer = explain(cluster, from_files(cluster, [file], str(subject), namespace), time.time())
        print_explanation(answer)
        return answer, capsys.readouterr().out.splitlines()

    return tell


def koordinator_reading(name, cores, p95=None):
    def usage(cores):
        return {"resources": {"cpu": str(cores), "memory": "1Gi"}}

    aggregates = [{"duration": "5m0s", "usage": {"p95": usage(p95 or cores)}}]
    metric = {"nodeUsage": usage(cores), "aggregatedNodeUsages": aggregates}
    head = {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric", "metadata": {"name": name}}
    return head | {"status": {"updateTime": "2024-05-01T08:00:00Z", "nodeMetric": metric}}


@pytest.mark.parametrize(
    ("load", "percents"),
    [
        ({"source": "koordinator"}, {"a": 95, "b": 10}),
        ({"source": "koordinator", "aggregation": "p95"}, {"a": 95, "b": 30}),
        ({"source": "metrics-server"}, {"a": 95, "b": 50}),
    ],
)
def test_koordinators_readings_in_files_are_used(told, caplog, load, percents):
    readings = koordinator_reading("a", 9.5), koordinator_reading("b", 1, p95=3), reading("b", 5)
    unreported = koordinator_reading("c", 0) | {"status": {}}
    answer, _ = told(node("a"), node("b"), *readings, unreported, pod("p"), load=load)
    assert {one.name: one.cpu_percent for one in answer.best} == percents
    assert (answer.best[0].name, caplog.text) == ("b", "")


@pytest.mark.parametrize("labels", [{}, {"fluid.io/dataset.data.sched": "required"}])
@pytest.mark.parametrize("name", ["data", "alias"])
def test_a_dataset_in_files_brings_the_pvc_that_fluid_would_make(told, labels, name):
    datasets = build.dataset("data"), build.dataset("alias", mounts=[{"mountPoint": "dataset://default/data"}])
    answer, _ = told(node("a"), node("b", build.cached("data")), *datasets, pod("p", labels, pvcs=[name]))
    assert (answer.schedulable, answer.best[0].name) == (True, "b")


def test_a_node_with_no_reading_is_labelled_as_estimated(told):
    _, lines = told(node("guessed", cpu=1), node("read"), reading("read", 1), pod("old", cpu=0, on="guessed"), pod("p"))
    assert [line.split()[1] for line in lines if "%, " in line and "(estimated)" in line] == ["guessed"]


ZONES = node("a", zone="a"), node("b", zone="b"), node("c", zone="c", cpu=0)
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3"}]}


@pytest.mark.parametrize(
    ("manifests", "cause"),
    [
        ([pod("p", pvcs=["dta"]), build.pvc("data")], "the PVC default/dta is not found"),
        (
            [pod("p", pvcs=["data"]), build.dataset("data") | {"status": {"phase": "NotBound"}}],
            "the Dataset default/data has no PVC yet",
        ),
        ([pod("p", schedulerName="scheduler-extnder")], "(did you mean scheduler-extender?)"),
        ([pod("p", schedulerName="scheduler-extender2")], "names the scheduler scheduler-extender2"),
        ([pod("p", schedulingGates=[{"name": "quota"}])], "it has scheduling gates"),
        (
            [
                *(pod(f"old-{name}", WEB, on=name) for name in "ab"),
                pod("p", WEB, topologySpreadConstraints=build.spread_over(build.ZONE, WEB)),
            ],
            "(2 node(s) did not meet the pod's topology spread; 1 node(s) had insufficient cpu)",
        ),
        ([pod("p", topologySpreadConstraints=build.spread_over("zone", WEB))], "the label zone, which no node has"),
        ([pod("p", pvcs=["disk"], status=REFUSED), build.pvc("disk", {})], "kube-scheduler last said: 0/3"),
    ],
    ids=["pvc", "unbound dataset", "scheduler", "longer scheduler", "gates", "spread", "spread key", "not evaluated"],
)
def test_the_headline_gives_the_real_cause(told, manifests, cause):
    answer, (headline, *_) = told(*ZONES, *manifests)
    assert headline.startswith("default/p would stay Pending: ") and cause in headline
    assert not answer.schedulable and cause in answer.cause


@pytest.mark.parametrize(
    ("manifests", "config"),
    [
        ([pod("p", schedulerName="scheduler-extender-sampled")], {}),
        ([pod("p", schedulerName="ours")], {"schedulerName": "ours"}),
        ([pod("p", schedulerName="batch"), pod("old", on="a", schedulerName="batch")], {}),
        ([pod("p", on="a", pvcs=["not-in-the-files"])], {}),
        ([pod("p", status=REFUSED)], {}),
    ],
)
def test_no_cause_is_made_up(told, manifests, config):
    assert "could go to 2 of 3 nodes" in told(*ZONES, *manifests, **config)[1][0]


def test_the_pvcs_that_come_with_a_workload_are_not_missing(told, tmp_path):
    workload = build.deployment("db", 1, pvcs=["per-replica", "beside"]) | {"kind": "StatefulSet"}
    workload["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "v0"}}]
    file = write_yaml(tmp_path / "db.yaml", workload, build.pvc("beside", {}))
    assert told(*ZONES, subject=file, namespace="shop")[0].schedulable
    assert "shop/beside" in told(*ZONES, subject=write_yaml(file, workload), namespace="shop")[0].cause


def test_a_device_that_only_a_device_class_supplies_is_not_evaluated():
    wanting = pod("p")
    wanting["spec"]["containers"][0]["resources"]["limits"] = {"example.com/gpu": "1"}
    supply = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu"}}
    world = World(node("n"))
    assert not explain(world.cluster, convert(wanting, objects.Pod), world.now).schedulable
    world.add(supply | {"spec": {"extendedResourceName": "example.com/gpu"}})
    answer = explain(world.cluster, convert(wanting, objects.Pod), world.now)
    assert answer.schedulable and "kube-scheduler does: devices of a DeviceClass" in str(answer.notes)


@pytest.mark.slow
def test_a_node_is_told_why_it_stays_and_what_could_become_of_each_pod(tmp_path):
    def explained(name, *more):
        web = replica("web-0", "light", labels={"pod-template-hash": "1"}, meta=build.owned_by("ReplicaSet", "web-1"))
        nodes = build.node("light"), build.node("full"), build.reading("light", 1), build.reading("full", 3)
        file = write_yaml(tmp_path / "cluster.yaml", [*nodes, web, build.pod("bare", on="full"), *more])
        return json.loads(extender_command("explain", "--node", name, "--json", "--cluster", file).stdout)

    light, full = explained("light"), explained("full")
    assert (light["verdict"], light["pods"][0]["way"], light["pods"][0]["destination"]) == (
        "could be emptied",
        "replaced first",
        "full",
    )
    assert full["verdict"].startswith("stays") and "ownerless" in full["pods"][0]["staysBecause"]
    cordoned = explained("light", build.node("light") | {"spec": {"unschedulable": True}}, build.budget("all", {}))
    assert (cordoned["purpose"], cordoned["pods"][0]["staysBecause"]) == (
        "drain",
        "its disruption budget allows no eviction at all",
    )

"""snapshot, explain and simulate, against the real control plane."""

import asyncio
import json
import time
from collections import Counter

import pytest

from extender.features.registry import Config, new_cluster
from extender.tools.explain.explanation import explain
from extender.tools.explain.subject import from_files
from extender.tools.simulate.compare import compare, read_setting
from extender.tools.simulate.scenario import manifests as short
from extender.tools.snapshot.snapshot import snapshot
from tests.support import build, cni
from tests.support.build import node, pod, pods, policy, pool, unit
from tests.support.processes import extender_command, write_yaml

WEB = {"app": "web"}
SECRET = "hunter2"


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_snapshot_holds_no_secret_and_explains_as_the_cluster_does(plane, rig, tmp_path, suffix):
    leaky = pod("leaky", WEB, meta={"annotations": {"note": SECRET}}, pvcs=["data"])
    leaky["spec"]["containers"][0] |= {
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "args": [SECRET],
        "image": SECRET,
    }
    warm = node("c-0")
    warm["status"]["images"] = [{"names": [f"{SECRET}:latest", f"{SECRET}:unused"], "sizeBytes": 2**30}]
    plane.create(warm, build.service("web", WEB))
    plane.create(*pool("a", 2, ips=1), node("b-0", {"pool": "b", "version": "1.10"}, annotations={"key": SECRET}))
    plane.create(build.pvc("data"), build.volume("data"), build.dataset("data", mounts=[{"mountPoint": SECRET}]))
    plane.create(policy(unit("a"), unit("b", 1, podAnnotations={"tier": "dear"})), leaky, *pods("p", 2, WEB))
    rig.metrics(**{"a-0": 1, "a-1": 2, "b-0": 3})
    extender = rig.extender()
    scheduler = rig.scheduler(extender)
    rig.expect(a=2, b=1)
    plane.create(pod("waits", WEB))
    rig.expect("waits", refused=1)
    scheduler.kill()  # or its retries would change the waiting pod's condition between the two readings
    extender.kill()

    relay, file = rig.relay(), tmp_path / f"snapshot.{suffix}"
    extender_command("snapshot", f"--kubeconfig={relay.kubeconfig}", "-o", file)
    assert SECRET not in file.read_text()
    assert file.read_text().count("sizeBytes") == 1
    for name in ("leaky", "waits"):
        live = json.loads(extender_command("explain", name, f"--kubeconfig={relay.kubeconfig}", "--json").stdout)
        assert live == json.loads(extender_command("explain", name, "--cluster", file, "--json").stdout)
    assert [(one["pods"], one["outcome"]) for one in live["units"]] == [(2, "no node fits"), (1, "at its cap")]
    assert {method for method, _ in relay.calls} == {"GET"}
    replay = json.loads(extender_command("simulate", "--cluster", file, "--json").stdout)["results"]["extender"]
    assert (replay["podsPerUnitAtEnd"], replay["podsPendingAtEnd"]) == ({"default/web": [2, 1, 0]}, 1)


def test_a_snapshot_holds_the_pods_usage_and_shows_which_have_no_ip(plane, rig, tmp_path):
    def sandbox(status):
        return {"conditions": [{"type": "PodReadyToStartContainers", "status": status}]}

    ready = {"phase": "Running", "podIP": "192.0.2.9", "conditions": [{"type": "Ready", "status": "True"}]}
    statuses = {"stuck": sandbox("False"), "other-fault": sandbox("False"), "pulling": sandbox("True"), "runs": ready}
    host = node("a")
    host["status"]["addresses"] = [{"type": "InternalIP", "address": "192.0.2.1"}]
    plane.create(host)
    for name, status in statuses.items():
        plane.create(manifest := pod(name, on="a", meta=build.owned_by("ReplicaSet", "web")))
        plane.patch(manifest, {"status": status}, "/status")
        message = "no such runtime" if name == "other-fault" else cni.MESSAGES["aws"]
        plane.create(cni.failure(plane.get(manifest)["metadata"]["uid"], time.time(), message, f"{name}.no-ip", name))
    rig.metrics(a=1).pods = lambda: {"runs": "700m", "stuck": "lots", "gone": 1}
    relay = rig.relay()

    def taken():
        items = asyncio.run(snapshot(relay.kubeconfig, Config()))["items"]
        marked = [one for one in items if one["metadata"].get("annotations", {}).get("scheduler-extender/no-ip")]
        return items, [one["metadata"]["name"] for one in marked], [one for one in items if one["kind"] == "PodMetrics"]

    items, marked, (usage,) = taken()
    assert marked == ["stuck"]
    assert (usage["apiVersion"], usage["containers"][0]["name"]) == ("metrics.k8s.io/v1beta1", "main")
    kept = {one["metadata"]["name"]: one["status"]["conditions"] for one in items if one["kind"] == "Pod"}
    assert all(kept[name] == status["conditions"] for name, status in statuses.items())
    file = write_yaml(tmp_path / "snapshot.yaml", *items)
    assert "192.0.2." not in file.read_text()
    cluster = new_cluster(Config())
    answer = explain(cluster, from_files(cluster, [file], "stuck", None), time.time())
    assert (answer.estimate.cpu, answer.ip_limits) == ("700m", [])
    assert "The pod has failed to get an IP on a" in answer.notes

    relay.refusal = lambda request: 403 if request.path.endswith(("/events", "v1beta1/pods")) else None
    fewer, marked, usage = taken()
    assert (len(fewer), marked, usage) == (len(items) - 1, [], [])


def test_what_kubectl_prints_is_read(plane, tmp_path):
    plane.create(node("a", ips=1), node("b"), pod("old", on="a"), pod("new"), policy({"resource": "ecs"}))
    file = tmp_path / "cluster.yaml"
    file.write_text(plane.kubectl("get", "nodes,pods,pvc,resourcepolicies", "-o", "yaml"))
    assert "The best is b." in extender_command("explain", "new", "--cluster", file).stdout


UNITS = {
    "pools": [
        {"name": "a", "size": 2, "cpu": 4, "taints": ["own:NoSchedule"]},
        {"name": "b", "size": 3, "ips": 2},
        {"name": "c", "size": 2},
    ],
    "policies": [{"name": "web", "selector": WEB, "units": [unit("a"), unit("b"), unit("c", 5)]}],
    "workloads": [{"name": "web", "replicas": 22, "requests": {"cpu": 1}, "tolerations": ["own"]}],
}
TIERS = {
    "pools": [
        {"name": "north", "size": 4, "cpu": 4, "zone": ["n1", "n2"], "region": "north"},
        {"name": "south", "size": 2, "cpu": 4, "zone": "s1", "region": "south"},
    ],
    "datasets": [{"name": "data", "nodes": ["north-1"]}],
    "workloads": [{"name": "web", "replicas": 19, "requests": {"cpu": 1}, "datasets": ["data"]}],
}
TIER_OF = {"north-1": "fluid.io/node", "north-3": build.ZONE, "north-2": build.REGION, "north-4": build.REGION}


@pytest.mark.parametrize("scenario", [UNITS, TIERS], ids=["units", "tiers"])
def test_the_simulator_agrees_with_kube_scheduler(plane, rig, tmp_path, scenario):
    setting = read_setting(write_yaml(tmp_path / "scenario.yaml", scenario), [], None)
    simulated = compare(setting, 1, lambda *_: None).results["extender"].figures

    for one in setting.scenario.pools:
        for manifest in short.nodes_of(one, "", setting.config):
            metadata = manifest.body["metadata"]
            metadata["labels"] |= build.cached("data") if metadata["name"] == "north-1" else {}
            plane.create(manifest.body | {"apiVersion": "v1", "kind": "Node"})
    plane.create(build.pvc("data"), build.volume("data"))
    plane.create(*(policy(*one["units"]) for one in scenario.get("policies", ())))
    (workload,) = scenario["workloads"]
    tolerations = [{"key": key, "operator": "Exists"} for key in workload.get("tolerations", ())]
    plane.create(
        *pods("p", workload["replicas"], WEB, cpu=1, pvcs=workload.get("datasets", ()), tolerations=tolerations)
    )
    rig.start()
    real = rig.settled()
    assert real.pop("refused", 0) == simulated["podsPendingAtEnd"]
    if scenario is UNITS:
        assert (
            simulated["podsPerUnitAtEnd"]["default/web"] == [*(rig.pools()[name] for name in "abc"), 0] == [8, 6, 5, 0]
        )
    else:
        assert Counter(TIER_OF.get(name, "none") for name in real.elements()) == simulated["cacheStarts"]

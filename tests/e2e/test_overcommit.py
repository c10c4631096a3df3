"""Batch pods under the real API server and kube-scheduler, with the chart's rights, class and webhooks."""

import itertools
import re
import time
from pathlib import Path

import pytest

from tests.support import build
from tests.support.batch import BEST_EFFORT, CPU, GIB, KOORDINATOR, MEMORY, batch_pod, slo_config
from tests.support.build import node, pod
from tests.support.cgroups import CgroupTree
from tests.support.chart import Release, on_loopback, only, render
from tests.support.control_plane import PODS
from tests.support.processes import EXTENDER, Process, extender_command, free_port, until

OURS = "scheduler-extender"
ON = {"overcommit": {"enabled": True}}
QUICK = {"overcommit": {"enabled": True, "interval": "1s"}, "load": {"pollInterval": "0.5s", "podPollInterval": "0.5s"}}
_numbers = itertools.count()


def install(rig, **values):
    release = Release(rig.plane, f"batch-{next(_numbers)}", **values)
    rig.callback(release.uninstall)
    return release


@pytest.fixture
def release(rig):
    return install(rig, config=ON)


def start(rig, release, *flags, **config):
    extender = rig.extender(*flags, kubeconfig=release.kubeconfig, schedulerName=OURS, **QUICK | config)
    scheduler = release.scheduler_config(extender.url) | {"leaderElection": {"leaderElect": False}}
    rig.enter_context(rig.plane.scheduler(scheduler))
    return extender


def with_webhook(rig, release):
    plane, port, (certificate, key) = rig.plane, free_port(), rig.plane.certificate("webhook")
    flags = f"--webhook-listen=127.0.0.1:{port}", f"--webhook-cert-file={certificate}", f"--webhook-key-file={key}"
    extender = start(rig, release, *flags)
    registration = on_loopback(only("MutatingWebhookConfiguration", render(config=ON)), port, plane.ca_file)
    plane.create(registration)
    rig.callback(plane.delete, registration)
    until(lambda: admitted(plane, pod("p", BEST_EFFORT))["priority"] == -1000)
    return extender


def admitted(plane, manifest):
    return plane.call("POST", f"{PODS}?dryRun=All", {"apiVersion": "v1", "kind": "Pod"} | manifest)["spec"]


def offer_of(plane, name):
    status = plane.get(node(name))["status"]
    assert status["capacity"].get(CPU) == status["allocatable"].get(CPU)
    return status["allocatable"].get(CPU)


def test_one_label_puts_a_pod_on_a_fully_requested_node_and_stock_scheduling_cannot(plane, rig, release):
    plane.create(node("a"), pod("web", cpu=10, on="a"), pod("stock", BEST_EFFORT, cpu=1))
    metrics = rig.metrics(a=2)
    metrics.pods = lambda: {"web": 2}
    rig.scheduler(None)
    with_webhook(rig, release)
    plane.create(*build.pods("job", 6, BEST_EFFORT, cpu=1, memory="1Gi"))
    rig.expect("job", a=4, refused=2)
    assert (offer_of(plane, "a"), rig.settled("stock")) == ("4500", {"refused": 1})
    first = plane.pods("job")[0]
    assert first["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "0", "memory": "0", CPU: "1k", MEMORY: str(GIB)},
        "limits": {"cpu": "1", "memory": str(GIB)},
    }
    metrics.nodes, metrics.pods = (
        lambda: {"a": 5.5 + rig.pools("job")["a"]},
        lambda: {"web": 5.5} | {f"job-{at}": 1 for at in range(6)},
    )
    config = slo_config(resource_threshold={"clusterStrategy": {"enable": True, "cpuEvictTimeWindowSeconds": 2}})
    plane.create(config)
    rig.callback(plane.delete, config)
    until(lambda: len(plane.events("EvictedForServices")) == 2)
    until(lambda: offer_of(plane, "a") == "2k", 60, lambda: offer_of(plane, "a"))
    assert rig.pools("job") == {"a": 2, "refused": 2} and plane.pods("web")


def test_the_api_server_admits_what_the_webhook_makes(plane, rig, release):
    with_webhook(rig, release)
    bounds = {"type": "Container", "min": {"memory": "8Mi"}, "maxLimitRequestRatio": {"cpu": "3"}}
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l", "namespace": "default"}}
    theirs = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "koord-batch"}}
    plane.create(theirs | {"value": 5000})
    rig.callback(plane.delete, theirs)
    sized = pod("p", BEST_EFFORT, priorityClassName="koord-batch")
    sized["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "1", "memory": "1Gi"}}
    sized["spec"]["initContainers"] = [sized["spec"]["containers"][0] | {"name": "first"}]
    until(lambda: plane.call("POST", f"{PODS}?dryRun=All", sized, allow=[403]))
    assert (admitted(plane, sized)["priority"], admitted(plane, sized)["preemptionPolicy"]) == (-1000, "Never")
    whole = admitted(plane, pod("p", BEST_EFFORT, resources={"requests": {"cpu": "2", "memory": "1Gi"}}))
    if "resources" in whole:  # from Kubernetes 1.34
        assert whole["resources"]["requests"] == {"cpu": "0", "memory": "0"}
        assert whole["containers"][0]["resources"]["requests"][CPU] == "2k"
    plane.create(limits | {"spec": {"limits": [bounds]}})
    rig.callback(plane.delete, limits)
    time.sleep(1)
    requests = admitted(plane, sized)["containers"][0]["resources"]["requests"]
    assert (requests["cpu"], requests["memory"], requests[CPU]) == ("334m", str(8 * 2**20), "1k")


@pytest.mark.parametrize("size", [{"ips": 2}, {"extra": {"pods": "2"}}], ids=["ip", "slot"])
def test_a_service_that_lacks_only_an_ip_or_a_slot_gets_it_whether_or_not_it_may_preempt(plane, rig, release, size):
    plane.create(node("a", **size))
    rig.metrics(a=1)
    with_webhook(rig, release)
    plane.create(*build.pods("job", 3, BEST_EFFORT))
    rig.expect("job", a=2, refused=1)
    plane.create(pod("web", schedulerName=OURS))
    rig.expect("web", a=1)
    polite = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "polite"}}
    plane.create(polite | {"value": 0, "preemptionPolicy": "Never"})
    rig.callback(plane.delete, polite)
    until(lambda: plane.call("POST", PODS, pod("api", schedulerName=OURS, priorityClassName="polite"), allow=[403]))
    rig.expect("api", a=1)
    until(lambda: len(plane.events("EvictedForServices")) == (2 if "ips" in size else 1))  # it preempts for a slot
    assert rig.pools("job") == {"refused": 1}


def unranked(name, **options):
    made = batch_pod(name, **options)
    del made["spec"]["priority"]
    return made


def test_switched_off_the_offer_follows_what_is_bound_and_the_right_goes_with_the_last_pod(plane, rig, release):
    def may_write_offers():
        role = plane.call("GET", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{release.name}")
        return any("nodes/status" in rule["resources"] for rule in role["rules"])

    plane.create(node("a"), node("b"), unranked("one", on="a"), unranked("two", on="a"))
    rig.metrics(a=1, b=1)
    extender = rig.extender(kubeconfig=release.kubeconfig, schedulerName=OURS, **QUICK)
    until(lambda: offer_of(plane, "a") and offer_of(plane, "b"))
    extender.kill()
    release.upgrade("--set=config.overcommit.enabled=false")
    extender = rig.extender(kubeconfig=release.kubeconfig, schedulerName=OURS)
    until(lambda: (offer_of(plane, "a"), offer_of(plane, "b")) == ("2k", None))
    release.upgrade()
    plane.delete(pod("two"))
    until(lambda: offer_of(plane, "a") == "1k")
    extender.kill()
    plane.delete(pod("one"))
    assert "offer to Batch pods on a" in extender_command("clean-up", "--kubeconfig", plane.kubeconfig).stdout
    assert offer_of(plane, "a") is None and not plane.get(node("a"))["metadata"].get("annotations")
    assert may_write_offers()
    release.upgrade()
    assert not may_write_offers()


def test_where_koordinator_runs_both_halves_step_aside_and_say_so(plane, rig, tmp_path):
    release, tree = (
        install(rig, config=ON, agent={"enabled": True, "createNamespace": False, "namespace": "default"}),
        CgroupTree(tmp_path / "cgroups"),
    )
    wishes = {"web": '{"policy": "auto"}', "bad": "{policy: auto}"}
    pods = [pod(name, on="a", meta={"annotations": {"koordinator.sh/cpuBurst": text}}) for name, text in wishes.items()]
    _, _, *made = plane.create(node("a"), pod("agent", {"scheduler-extender/agent": "true"}, on="a"), *pods)
    burst, _ = (tree.start(one) / "cpu.max.burst" for one in made)
    plane.patch(pods[0], {"status": made[0]["status"]}, "/status")
    token = plane.call("POST", f"/api/v1/namespaces/default/serviceaccounts/{release.name}-agent/token", {"spec": {}})
    kubeconfig, report = plane.write_kubeconfig("agent", {"token": token["status"]["token"]}), tmp_path / "report"
    flags = "--node=a", f"--cgroups={tree.mount}", f"--report={report}", f"--kubeconfig={kubeconfig}"
    rig.metrics(a=1)
    extender = with_webhook(rig, release)
    with Process(plane.folder, [*EXTENDER, "agent", *flags]) as agent:
        agent.wait_for(lambda: burst.read_text() == "100000" and report.read_text() == "")
        assert not re.search("numba|numpy", Path(f"/proc/{agent.popen.pid}/maps").read_text())
        until(lambda: [one["involvedObject"]["name"] for one in plane.events("InvalidQosAnnotation")] == ["bad"])
        until(lambda: offer_of(plane, "a"))
        plane.install(KOORDINATOR)
        rig.callback(plane.uninstall, KOORDINATOR)
        until(lambda: burst.read_text() == "0" and "Koordinator is installed" in report.read_text())
        until(
            lambda: (
                "Koordinator is installed" in extender.log() and not plane.get(node("a"))["metadata"].get("annotations")
            )
        )
        assert admitted(plane, pod("p", BEST_EFFORT))["priority"] == 0
        plane.uninstall(KOORDINATOR)
        until(lambda: burst.read_text() == "100000")
        agent.popen.terminate()
        assert (agent.popen.wait(30), burst.read_text()) == (0, "0")


def test_the_agent_may_only_read_and_has_no_privilege_but_its_mount():
    assert not [
        one
        for one in render() + render(shadow={"enabled": True}, agent={"enabled": True})
        if one["kind"] == "DaemonSet"
    ]
    its = [one for one in render(agent={"enabled": True}) if one["metadata"]["name"].endswith("-agent")]
    assert {verb for rule in only("ClusterRole", its)["rules"] for verb in rule["verbs"]} == {"list", "watch"}
    daemons = only("DaemonSet", its)
    assert daemons["metadata"]["namespace"] == only("Namespace", its)["metadata"]["name"]
    spec = daemons["spec"]["template"]["spec"]
    security = spec["containers"][0]["securityContext"]
    assert security["capabilities"] == {"drop": ["ALL"]} and not security["allowPrivilegeEscalation"]
    assert not {"hostPID", "hostNetwork", "privileged"} & {*spec, *security}

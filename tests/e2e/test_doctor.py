"""What `extender doctor` finds in a real cluster, and that its commands mend it."""

import json
import os
import subprocess
import time
from pathlib import Path

from tests.e2e.scaling import Scaling
from tests.support import build
from tests.support.autoscalers import remove_signs, status
from tests.support.build import node, pod, policy, pool, unit
from tests.support.chart import Release
from tests.support.cni import aws_node, ec2_node
from tests.support.control_plane import POLICY_CRD
from tests.support.processes import ROOT, extender_command, program, until

OURS = "scheduler-extender"


def findings(kubeconfig, check):
    result = extender_command("doctor", "--kubeconfig", kubeconfig, "--context=test", "--json", check=False)
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["problems"])
    return [one for one in report["findings"] if one["check"] == check]


def mend(plane, finding):
    assert finding["level"] == "problem", finding
    path = os.pathsep.join([str(Path(program("kubectl")).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "KUBECACHEDIR": str(plane.folder / "kubectl")}
    subprocess.run(finding["command"], shell=True, check=True, cwd=ROOT, env=environment)


def about(name, found):
    (one,) = (one for one in found if name in one["text"])
    return one


def test_it_says_what_is_detected_and_why(plane, rig, tmp_path):
    agent = aws_node("eks")
    plane.create(ec2_node("eks"), agent, node("ack", ips=7), node("plain"))
    rig.callback(plane.delete, agent), rig.callback(remove_signs, plane)
    ips = findings(plane.kubeconfig, "ips")
    assert "aws-node" in about("(eks)", ips)["text"] and "limit of 15 IPs" in about("(eks)", ips)["text"]
    assert "limit of 7 IPs" in about("(ack)", ips)["text"] and "None has a limit" in about("(plain)", ips)["text"]
    extender_command("snapshot", "--kubeconfig", plane.kubeconfig, "-o", tmp_path / "s.json")
    from_file = json.loads(extender_command("doctor", "--cluster", tmp_path / "s.json", "--json", check=False).stdout)
    assert [one for one in from_file["findings"] if one["check"] == "ips"] == ips
    assert "None shows a sign" in findings(plane.kubeconfig, "autoscaler")[0]["text"]
    assert "metrics-server" in findings(plane.kubeconfig, "load")[0]["command"]
    plane.create(status(time.time()))
    rig.metrics(eks=1, ack=1, plain=1)
    assert "Cluster Autoscaler runs" in findings(plane.kubeconfig, "autoscaler")[0]["text"]
    assert [one["level"] for one in findings(plane.kubeconfig, "load")] == ["ok"]


def test_its_commands_bring_back_the_crd_and_a_missing_right(plane, rig):
    release = Release(plane, "ailing")
    rig.callback(release.uninstall)
    assert about("ailing/", findings(plane.kubeconfig, "rights"))["level"] == "ok"
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "ailing"}}
    plane.patch(role, {"rules": [one for one in plane.get(role)["rules"] if one["apiGroups"] != ["cilium.io"]]})
    plane.uninstall(POLICY_CRD)
    lacking = about("ailing/", findings(plane.kubeconfig, "rights"))
    assert lacking["text"].endswith("may not: list ciliumnodes.cilium.io; watch ciliumnodes.cilium.io")
    mend(plane, lacking), mend(plane, findings(plane.kubeconfig, "crd")[0])
    until(lambda: about("ailing/", findings(plane.kubeconfig, "rights"))["level"] == "ok")
    assert findings(plane.kubeconfig, "crd")[0]["level"] == "ok"


def test_it_names_a_mistyped_unit_a_stray_workload_and_the_pods_that_we_keep_pending(plane, rig, tmp_path):
    refused = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    stray = pod("stray", {"app": "web"}, on="a-0", meta=build.owned_by("StatefulSet", "db"))
    plane.create(*pool("a", 1), policy(unit("a", 1), unit("tpyo")), stray, pod("p", {"app": "web"}, schedulerName=OURS))
    plane.patch(pod("p"), {"status": refused}, "/status")
    labels = {"scheduler-extender/enabled": "True"}
    plane.create(typo := {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "typo", "labels": labels}})
    rig.callback(plane.patch, typo, {"metadata": {"labels": dict.fromkeys(labels)}})
    plane.create(pod("lost", schedulerName="scheduler-extendr"))
    extender_command("snapshot", "--kubeconfig", plane.kubeconfig, "-o", tmp_path / "s.json")
    result = extender_command("doctor", "--cluster", tmp_path / "s.json", check=False)
    for said in (
        "did you mean scheduler-extender?",
        "enabled=True",
        "pool=tpyo",
        "of the StatefulSet db",
        "We keep default/p Pending",
        "-- default/p",
    ):
        assert said in result.stdout
    assert result.returncode == 1


def test_it_tries_the_webhook(plane, rig):
    (site := Scaling(rig, None)).start(has_controllers=False)
    name = f"{site.release.name}-webhook "
    until(lambda: about(name, findings(plane.kubeconfig, "webhook"))["level"] == "ok")
    site.extender.kill()
    assert "does not answer" in about(name, findings(plane.kubeconfig, "webhook"))["text"]

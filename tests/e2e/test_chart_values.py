"""The values by which a company fits the chart to its own rules."""

import ssl
import subprocess

import pytest
import urllib3
import yaml

from tests.support.build import node, pods
from tests.support.chart import CHART, NAME, config_files, helm, only, render, rendered
from tests.support.processes import ForkedExtender

DIGEST = "sha256:" + "0" * 64
ON = {"enabled": True}


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def pod_of(manifests):
    return only("Deployment", manifests)["spec"]["template"]["spec"]


def selects(selector, template):
    return selector.items() <= template["metadata"]["labels"].items()


def test_they_reach_every_object_pod_and_container_and_the_api_server_accepts_them(plane):
    proxy = [{"name": "NO_PROXY", "value": "10.0.0.0/8"}]
    prometheus = [{"namespaceSelector": {"matchLabels": {"team": "metrics"}}}]
    values = {
        "commonLabels": {"team": "platform", "app.kubernetes.io/name": "not-the-selector"},
        "podLabels": {"team": "platform"},
        "global": {"imageRegistry": "mirror.example.com"},
        "podSecurityContext": {"runAsUser": None, "fsGroup": 7},
        "securityContext": {"readOnlyRootFilesystem": False, "capabilities": {"add": ["NET_BIND_SERVICE"]}},
        "extraEnv": proxy,
        "kubeScheduler": {"extraEnv": proxy},
        "hostNetwork": True,
        "ports": {"status": 9001},
        "webhook": {"port": 9002},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
        "networkPolicy": ON | {"metricsFrom": prometheus},
        "dashboard": ON,
    }
    manifests = rendered(NAME, CHART, "--namespace=default", values=values)
    plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", text=yaml.safe_dump_all(manifests))
    ours, hook = (only(kind, manifests)["spec"]["template"] for kind in ("Deployment", "Job"))
    assert {one["metadata"]["labels"]["team"] for one in (*manifests, ours, hook)} == {"platform"}
    for spec in (ours["spec"], hook["spec"]):
        assert spec["securityContext"].keys() == {"runAsNonRoot", "runAsGroup", "seccompProfile", "fsGroup"}
        for container in spec["containers"] + spec.get("initContainers", []):
            assert (container["image"].partition("/")[0], container["env"]) == ("mirror.example.com", proxy)
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": False,
                "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]},
            }
    assert config_files(manifests)["extender.yaml"]["autoscaling"]["image"].startswith("mirror.example.com/")

    spread = ours["spec"]["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"]
    assert (selects(spread, ours), selects(spread, hook)) == (True, False)
    policies = [one["spec"] for one in manifests if one["kind"] == "NetworkPolicy"]
    (for_ours,), (for_hook,) = (
        [one for one in policies if selects(one["podSelector"]["matchLabels"], template)] for template in (ours, hook)
    )
    assert for_ours["ingress"] == [{"ports": [{"port": 9001}], "from": prometheus}, {"ports": [{"port": 9002}]}]
    assert for_ours["egress"] == for_hook["egress"] == [{}]
    assert "8889" not in yaml.safe_dump(ours)


@pytest.mark.parametrize(
    ("registry", "image", "ours", "schedulers"),
    [
        ("", {"repository": "a.io/b", "digest": DIGEST}, f"a.io/b@{DIGEST}", f"a.io/b@{DIGEST}"),
        ("", {"repository": "b", "tag": 20260101, "digest": DIGEST}, f"b:20260101@{DIGEST}", f"b:20260101@{DIGEST}"),
        ("m.io/x/", {"repository": "a.io:5000/b/c", "tag": "t"}, "m.io/x/b/c:t", "m.io/x/b/c:t"),
        ("m.io", {"tag": "t"}, "m.io/scheduler-extender:t", "m.io/kube-scheduler:t"),
        ("m.io", {"repository": "team/b", "tag": "t"}, "m.io/team/b:t", "m.io/team/b:t"),
    ],
)
def test_both_images_take_a_registry_and_a_digest(registry, image, ours, schedulers):
    manifests = render(image=image, kubeScheduler={"image": image}, **{"global": {"imageRegistry": registry}})
    assert [one["image"] for one in pod_of(manifests)["containers"]] == [ours, schedulers]


def test_a_slow_start_is_given_minutes_and_as_long_as_the_values_say():
    def allowed(**values):
        probes = (one["startupProbe"] for one in pod_of(render(**values))["containers"])
        return [one["periodSeconds"] * one["failureThreshold"] for one in probes]

    slower = {"startupProbe": {"failureThreshold": 1000}}
    assert (allowed(), allowed(**slower, kubeScheduler=slower)) == ([600, 180], [2000, 2000])


def test_ports_that_clash_are_refused():
    assert "different ports" in helm("template", CHART, "--set=webhook.port=8889", check=False).stderr


def test_on_the_hosts_network_only_our_kube_scheduler_can_call_the_verbs(plane, rig, tmp_path):
    manifests = render(hostNetwork=True)
    spec = pod_of(manifests)
    ports = {port["containerPort"] for one in spec["containers"] for port in one["ports"]}
    assert (spec["dnsPolicy"], ports) == ("ClusterFirstWithHostNet", {8888, 8889, 8890, 8443})
    assert only("Deployment", manifests)["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0

    def mounted(value):
        return yaml.safe_load(yaml.safe_dump(value).replace("/etc/verbs", str(tmp_path)))

    subprocess.run(mounted(spec["initContainers"][0]["command"]), check=True, capture_output=True)
    flags = mounted([one for one in spec["containers"][0]["args"] if "/etc/verbs" in one])
    extender = rig.adopt(ForkedExtender(plane.folder, "--kubeconfig", rig.release.kubeconfig, *flags))
    wiring = mounted(config_files(manifests)["scheduler.yaml"]["extenders"][0])
    url = wiring["urlPrefix"].replace("8888", str(extender.port))
    rig.scheduler(extender, **wiring | {"urlPrefix": url})
    plane.create(node("a"), *pods("p", 2))
    rig.expect(a=2)
    assert extender.metric("extender_binds_total") == 2

    without_key = urllib3.PoolManager(
        retries=False, ssl_context=ssl.create_default_context(cafile=tmp_path / "tls.crt")
    )
    with pytest.raises((urllib3.exceptions.SSLError, urllib3.exceptions.ProtocolError)):
        without_key.request("POST", f"{url}/filter", json={"Pod": {}, "NodeNames": ["a"]})

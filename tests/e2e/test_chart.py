"""What the chart installs, and what it may do."""

import re

import pytest
import yaml

from tests.support.build import node, pod
from tests.support.chart import CHART, NAME, Release, config_files, helm, only, plain_manifests, render
from tests.support.control_plane import POLICY_CRD
from tests.support.processes import ROOT, extender_command, status_of, until

REBALANCING = {"enabled": True, "highThresholds": {"cpu": 75}}


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def granted(**config):
    rules = only("ClusterRole", render(config=config))["rules"]
    return {(one["apiGroups"][0], what, verb) for one in rules for what in one["resources"] for verb in one["verbs"]}


def test_the_scheduler_config_is_the_one_that_the_command_prints():
    charted = config_files(render(schedulerName="second"))["scheduler.yaml"]
    assert charted == yaml.safe_load(
        extender_command("scheduler-config", "--scheduler-name=second", f"--lease-namespace={NAME}").stdout
    )


def test_the_plain_manifests_are_current_and_apply(plane, need):
    file = ROOT / "deploy/manifests.yaml"
    assert file.read_text() == plain_manifests(), "run make manifests"
    assert not re.search("kind: (Secret|MutatingWebhookConfiguration)", file.read_text())
    manifests = [one for one in yaml.safe_load_all(file.read_text()) if one["kind"] != "CustomResourceDefinition"]
    only("Deployment", manifests)["spec"]["replicas"] = 0
    plane.kubectl("apply", "--validate=strict", "-f", "-", text=yaml.safe_dump_all(manifests))
    assert plane.get(only("Deployment", manifests))


def test_eviction_rights_come_only_with_something_that_evicts():
    eviction = "", "pods/eviction", "create"
    nothing = {"ip": {"evictStuckPods": False}, "webhook": {"unitAffinity": False}}
    assert eviction not in granted(**nothing) | granted(**nothing, rebalance=REBALANCING | {"dryRun": True})
    for one in ({"ip": {}}, {"webhook": {}}, {"rebalance": REBALANCING}):
        assert eviction in granted(**nothing | one)


def test_no_config_map_can_be_read_but_by_name_and_no_secret_at_all():
    roles = [one for one in render(config={"rebalance": REBALANCING}) if "rules" in one]
    unnamed = [rule for role in roles for rule in role["rules"] if "resourceNames" not in rule]
    assert not {what for rule in unnamed for what in rule["resources"]} & {"*", "secrets", "configmaps"}


@pytest.mark.parametrize(
    ("value", "key", "mode"),
    [
        ("auto", None, "auto"),
        ("auto", "Auto", "auto"),
        ("auto", "off", False),
        (False, "auto", False),
        (False, "yes", True),
        (True, False, True),
    ],
)
def test_a_true_in_either_place_switches_autoscaling_on_and_then_a_false_switches_it_off(value, key, mode):
    def installed(**values):
        return render(autoscaling={"enabled": value}, config={"autoscaling": {"enabled": key}}, **values)

    live, shadow = installed(webhook={"enabled": False}), installed(shadow={"enabled": True})
    assert [config_files(one)["extender.yaml"]["autoscaling"]["enabled"] for one in (live, shadow)] == [mode, mode]
    text = yaml.safe_dump_all(live)
    assert [one in text for one in ("nodepools", "pods/status", "stand-ins")] == [bool(mode)] * 3
    assert ("MutatingWebhookConfiguration" in text) == (mode is True)


def test_pod_metrics_are_granted_only_when_they_are_read():
    pod_metrics = "metrics.k8s.io", "pods", "list"
    assert pod_metrics in granted() & granted(load={"learn": False})  # right-sizing reads them too
    assert pod_metrics in granted(load={"source": "none"}, rebalance=REBALANCING) - granted(load={"source": "none"})


@pytest.mark.parametrize(
    ("ip", "rights"),
    [
        ({"sources": ["terway", "aws", "pod-cidr"]}, set()),
        ({"sources": "cilium"}, {"ciliumnodes", "configmaps"}),
        ({"sources": ["azure", "events"]}, {"nodenetworkconfigs", "events"}),
        ({"sources": ["events"], "evictStuckPods": True}, {"events", "persistentvolumes", "pods/eviction"}),
        ({"sources": [], "publish": True}, {"nodes", "nodes/status"}),
    ],
)
def test_explicit_ip_sources_get_only_the_rights_that_they_need(ip, rights):
    nothing = {"ip": {"sources": "terway"}, "autoscaling": {"enabled": False}, "webhook": {"unitAffinity": False}}
    assert {what for _, what, _ in granted(**nothing | {"ip": ip}) - granted(**nothing)} == rights


def test_the_service_account_cannot_make_pods_elsewhere_or_read_secrets(plane, rig):
    headers = {"Authorization": f"Bearer {rig.release.token()}"}
    url = f"{plane.url}/api/v1/namespaces/default"
    assert plane.http.request("POST", f"{url}/pods", json=pod("p"), headers=headers).status == 403
    assert plane.http.request("GET", f"{url}/secrets", headers=headers).status == 403


@pytest.mark.parametrize(
    "values",
    [
        {"replica": 3},
        {"replicas": "two"},
        {"image": {"digest": "latest"}},
        {"global": {"imageRegistry": "https://mirror.example.com"}},
        {"startupProbe": {"failureTreshold": 9}},
        {"schedulerName": "default-scheduler"},
        {"config": {"shortList": 1}},
        {"config": {"load": {"source": "promethus"}}},
    ],
)
def test_the_schema_refuses_a_wrong_value(values):
    result = helm("template", CHART, values=values, check=False)
    assert (result.returncode, "schema" in result.stderr) == (1, True)


@pytest.mark.parametrize("flags", [(), ("--skip-crds",)])
def test_the_crd_is_installed_unless_it_is_left_to_another_owner(plane, flags):
    plane.uninstall(POLICY_CRD)
    Release(plane, "crds", *flags).uninstall()
    assert bool(plane.get(POLICY_CRD)) != bool(flags)


def test_the_scheduler_outranks_every_workload_and_preempts_none():
    ours = only("PriorityClass", render())
    assert (ours["value"], ours["preemptionPolicy"]) == (10**9, "Never")


def test_no_lease_is_followed_if_kube_scheduler_takes_none():
    def follows(*flags):
        spec = only("Deployment", render(kubeScheduler={"extraArgs": flags}))["spec"]["template"]["spec"]
        return any("--follow-lease" in one for one in spec["containers"][0]["args"])

    assert (follows("--v=2"), follows("--leader-elect=false")) == (True, False)


def test_every_option_renders_to_what_the_api_server_accepts(plane):
    manifests = render(
        webhook={"enabled": True},
        tolerations=[{"operator": "Exists"}],
        nodeSelector={"pool": "system"},
        podLabels={"team": "platform"},
        podAnnotations={"note": "a: b"},
        extraVolumes=[{"name": "token", "secret": {"secretName": "token"}}],
        extraVolumeMounts=[{"name": "token", "mountPath": "/token"}],
        kubeScheduler={"extraArgs": ["--v=2"]},
        dashboard={"enabled": True, "annotations": {"grafana_folder": "Scheduling"}},
    )
    text = yaml.safe_dump_all(manifests).replace(f"namespace: {NAME}", "namespace: default")
    plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", text=text)
    assert only("Certificate", render(webhook={"enabled": True, "certManager": True}))["spec"]["dnsNames"]


def test_with_every_replica_gone_ours_come_back_unaided_and_restricted(plane, rig):
    plane.create(node("a"), node("b"))
    release = Release(plane, "unaided", replicas=2, schedulerName="unaided")
    rig.callback(release.uninstall)
    enforce = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    plane.call("PATCH", "/api/v1/namespaces/unaided", enforce)
    pods = "/api/v1/namespaces/unaided/pods"
    for leftovers in (pods, "/apis/apps/v1/namespaces/unaided/replicasets"):  # no garbage collector runs
        rig.callback(plane.call, "DELETE", leftovers, {"gracePeriodSeconds": 0})
    rig.enter_context(plane.controller_manager())
    rig.scheduler(None)
    until(lambda: {one["spec"].get("nodeName") for one in plane.call("GET", pods)["items"]} == {"a", "b"})
    assert status_of(f"{plane.url}/apis/policy/v1/namespaces/unaided/poddisruptionbudgets/unaided", plane.http) == 200


@pytest.mark.parametrize(
    "key", ["priorityClass", "flowSchema", "dashboard", "shadow", "autoscaling", "kubeScheduler.extenderWeight"]
)
def test_a_value_that_an_upgrade_leaves_out_has_its_default(key):
    no_keys = "--set=webhook.enabled=false"  # they are random
    assert render(f"--set={key}=null", no_keys) == render(no_keys)

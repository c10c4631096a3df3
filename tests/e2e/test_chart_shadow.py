"""What the chart installs for shadow mode, and the way from there to a live release."""

import pytest

from tests.support.chart import CHART, NAME, Release, config_files, only, render, rendered

SHADOW = {"enabled": True}
EVERYTHING = {
    "ip": {"sources": ["events", "cilium", "azure"], "evictStuckPods": True, "publish": True},
    "rebalance": {"enabled": True, "highThresholds": {"cpu": 75}},
    "webhook": {"unitAffinity": True},
    "autoscaling": {"enabled": True},
}


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def rights(manifests):
    return {
        (what, verb)
        for one in only("ClusterRole", manifests)["rules"]
        for what in one["resources"]
        for verb in one["verbs"]
    }


def test_whatever_else_is_set_it_is_one_container_that_can_write_only_its_summary():
    on = {"enabled": True}
    values = {"shadow": SHADOW, "config": EVERYTHING, "webhook": on, "autoscaling": on, "replicas": 3}
    manifests = rendered(NAME, CHART, f"--namespace={NAME}", values=values)
    manifests = [one for one in manifests if "post-rollback" not in one["metadata"].get("annotations", {}).values()]
    kinds = ["ClusterRole", "ClusterRoleBinding", "ConfigMap", "ConfigMap", "Deployment", "Job", "Role", "RoleBinding"]
    assert sorted(one["kind"] for one in manifests) == [*kinds, "Service", "ServiceAccount"]
    assert only("Job", manifests)["metadata"]["name"] == f"{NAME}-check-config"
    (summary,) = only("Role", manifests)["rules"]
    assert (summary["resourceNames"], summary["verbs"]) == ([f"{NAME}-shadow-summary"], ["get", "patch"])
    assert {verb for _, verb in rights(manifests)} == {"get", "list", "watch"}
    assert (
        only("ClusterRoleBinding", manifests)["roleRef"]["name"] == only("ClusterRole", manifests)["metadata"]["name"]
    )
    deployment = only("Deployment", manifests)["spec"]
    (container,) = deployment["template"]["spec"]["containers"]
    assert " ".join(container["args"]) == (
        f"serve --shadow --shadow-summary={NAME}/{NAME}-shadow-summary --config=/etc/scheduler-extender/extender.yaml"
        " --listen=127.0.0.1:8888 --status-listen=:8889 --log-level=info"
    )
    assert (deployment["replicas"], "priorityClassName" in deployment["template"]["spec"]) == (1, False)
    assert config_files(manifests)["extender.yaml"]["autoscaling"]["enabled"] is True


@pytest.mark.parametrize(
    "config", [{"rebalance": EVERYTHING["rebalance"]}, {"ip": {"sources": "events", "evictStuckPods": True}}]
)
def test_a_dry_run_gets_the_reads_that_it_needs(config):
    def granted(config):
        return rights(
            render(shadow=SHADOW, config=config | {"load": {"source": "none"}}, autoscaling={"enabled": False})
        )

    assert ("persistentvolumes", "get") in granted(config) - granted({"ip": {"sources": "terway"}})
    assert ("events", "watch") in granted({})
    rules = only("ClusterRole", render(shadow=SHADOW, config=config | {"load": {"learn": False}}))["rules"]
    pod_metrics = {"apiGroups": ["metrics.k8s.io"], "resources": ["pods"], "verbs": ["list"]}
    assert (pod_metrics in rules) == ("rebalance" in config)  # a pod that never ran has none


def test_one_upgrade_takes_it_live_and_one_takes_it_back(plane, rig):
    release = Release(plane, "trial", is_findable=True, shadow=SHADOW)
    rig.callback(release.uninstall)

    def may_bind():
        asked = {"verb": "create", "resource": "pods", "subresource": "binding"}
        review = {"spec": {"user": "system:serviceaccount:trial:trial", "resourceAttributes": asked}}
        return plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]

    def state():
        containers = release.deployment["spec"]["template"]["spec"]["containers"]
        return [one["name"] for one in containers], "--shadow" in containers[0]["args"], may_bind()

    assert state() == (["extender"], True, False)
    waits, *_, asks = (line.strip() for line in release.notes.splitlines() if line.startswith("  kubectl"))
    assert waits == "kubectl rollout status -n trial deploy/trial"
    assert asks == "kubectl exec -n trial deploy/trial -- /opt/extender/bin/extender shadow-summary"
    summary, counts = "/api/v1/namespaces/trial/configmaps/trial-shadow-summary", {"summary.json.gz": "AAAA"}
    plane.call("PATCH", summary, {"binaryData": counts})
    release.upgrade("--set=commonLabels.team=platform")
    assert plane.call("GET", summary)["binaryData"] == counts
    labelled = plane.call("GET", "/api/v1/namespaces/trial/configmaps?labelSelector=scheduler-extender/config%3Dtrue")
    assert [list(one["data"]) for one in labelled["items"]] == [["extender.yaml"]]
    release.upgrade("--set=shadow.enabled=false")
    assert state() == (["extender", "kube-scheduler"], False, True)
    release.upgrade("--set=shadow.enabled=true")
    assert state() == (["extender"], True, False)
    assert "stay Pending" in release.notes

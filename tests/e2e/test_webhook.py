"""The chart's webhook registration, pointed at loopback, under the real API server."""

import base64
import ssl

import pytest
import yaml

from tests.support import build
from tests.support.build import PREFERRED, REQUIRED, is_in, node, pod, policy, unit
from tests.support.chart import on_loopback, only, render
from tests.support.control_plane import PODS, path_of
from tests.support.processes import ROOT, free_port, until

OURS = "scheduler-extender"
FLUID = {"fuse.serverful.fluid.io/inject": "true"}


def admitted(plane, manifest):
    return plane.call("POST", f"{PODS}?dryRun=All", manifest)["spec"]


def opt_in(plane, value):
    plane.call("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"scheduler-extender/enabled": value}}})


@pytest.fixture
def webhook(plane, rig):
    plane.create(node("cache", build.cached("data"), zone="z1"), node("near", zone="z1"), node("far", zone="z2"))
    plane.create(build.pvc("data"), build.volume("data"), policy(unit("a"), {"resource": "eci"}))
    port, (certificate, key) = free_port(), plane.certificate("webhook")
    flags = f"--webhook-listen=127.0.0.1:{port}", f"--webhook-cert-file={certificate}", f"--webhook-key-file={key}"
    extender = rig.extender(*flags, schedulerName=OURS)
    extender.webhook_port = port
    registration = on_loopback(only("MutatingWebhookConfiguration", render()), port, plane.ca_file)
    plane.create(registration)
    rig.callback(plane.delete, registration)
    opt_in(plane, "true")
    rig.callback(opt_in, plane, None)
    until(lambda: admitted(plane, pod("p"))["schedulerName"] != "default-scheduler")
    return extender


def test_pods_get_the_scheduler_and_the_toleration_that_they_need(plane, webhook):
    def tolerates_virtual(spec):
        return any(one.get("key") == "virtual-kubelet.io/provider" for one in spec["tolerations"])

    plain, ruled = admitted(plane, pod("p")), admitted(plane, pod("p", {"app": "web"}))
    assert (plain["schedulerName"], tolerates_virtual(plain)) == (f"{OURS}-sampled", False)
    assert (ruled["schedulerName"], tolerates_virtual(ruled)) == (OURS, True)
    assert admitted(plane, pod("p", pvcs=["data"]))["schedulerName"] == OURS
    assert admitted(plane, pod("p", pvcs=["unseen"]))["schedulerName"] == OURS
    assert admitted(plane, pod("p", {"scheduling.x-k8s.io/pod-group": "g"}))["schedulerName"] == OURS
    assert admitted(plane, pod("p", schedulerName="theirs"))["schedulerName"] == "theirs"
    assert admitted(plane, pod("p", {"scheduler-extender/ignore": "true"}))["schedulerName"] == "default-scheduler"
    opt_in(plane, None)
    until(lambda: admitted(plane, pod("p"))["schedulerName"] == "default-scheduler")


def test_another_schedulers_pods_get_cache_affinity_on_top_of_their_own(plane, rig, webhook):
    config = rig.release.scheduler_config("") | {"extenders": [], "leaderElection": {"leaderElect": False}}
    rig.enter_context(plane.scheduler(config | {"profiles": [{"schedulerName": "theirs"}]}))

    def reader(name, nodes, labels=None):
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("kubernetes.io/hostname", *nodes)]}}}
        return pod(name, FLUID | (labels or {}), pvcs=["data"], schedulerName="theirs", affinity=affinity)

    required = {"fluid.io/dataset.data.sched": "required"}
    assert len(admitted(plane, reader("p", ["far"]))["affinity"]["nodeAffinity"][PREFERRED]) == 2
    assert "affinity" not in admitted(plane, pod("p", pvcs=["data"], schedulerName="theirs"))
    plane.create(reader("any", ["cache", "near", "far"]), reader("zone", ["near", "far"]))
    plane.create(reader("held", ["near"], required), reader("met", ["near", "cache"], required))
    placed = {name: next(iter(rig.settled(name))) for name in ("any", "zone", "held", "met")}
    assert placed == {"any": "cache", "zone": "near", "held": "refused", "met": "cache"}


def test_it_reloads_its_certificate_and_fails_open(plane, webhook):
    def served():
        return ssl.get_server_certificate(("127.0.0.1", webhook.webhook_port))

    before = served()
    plane.certificate("webhook")
    until(lambda: served() != before)
    assert admitted(plane, pod("p"))["schedulerName"] != "default-scheduler"
    webhook.kill()
    assert plane.create(pod("p"))[0]["spec"]["schedulerName"] == "default-scheduler"


def test_an_upgrade_meets_no_conflict_with_aks(plane, rig):
    """Helm 4 applies on the server side. `enforce` stands in for AKS, which spares a webhook that asks it to."""
    registration = only("MutatingWebhookConfiguration", render(autoscaling={"enabled": True}))
    for hook in registration["webhooks"]:
        hook["clientConfig"] = {"url": f"https://127.0.0.1:{free_port()}/"}
    rig.callback(plane.delete, registration)

    def apply(manifest, query=""):
        url = f"{plane.url}{path_of(manifest)}?fieldManager=helm{query}"
        headers = plane.http.headers | {"Content-Type": "application/apply-patch+yaml"}
        return plane.http.request("PATCH", url, body=yaml.safe_dump(manifest), headers=headers).status

    def enforce():
        live = plane.get(registration)
        if live["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") != "true":
            for hook in live["webhooks"]:
                hook["namespaceSelector"]["matchExpressions"] = [{"key": "control-plane", "operator": "DoesNotExist"}]
            plane.call("PUT", f"{path_of(live)}?fieldManager=admissionsenforcer", live)

    assert apply(registration | {"metadata": {"name": registration["metadata"]["name"]}}) == 201  # as 0.1.0 made it
    enforce()
    assert (apply(registration), apply(registration, "&force=true")) == (409, 200)
    enforce()
    assert apply(registration) == 200


def test_with_a_certificate_from_elsewhere_each_render_is_the_same(plane):
    """Argo CD renders the chart afresh each time, and cannot look into the cluster."""
    own = {"existingSecret": "ours", "caBundle": plane.ca_file.read_text()}
    for source in ({"certManager": True}, own):
        manifests = render(webhook=source, autoscaling={"enabled": True})
        assert manifests == render(webhook=source, autoscaling={"enabled": True})
    assert {"name": "webhook", "secret": {"secretName": "ours"}} in (
        only("Deployment", manifests)["spec"]["template"]["spec"]["volumes"]
    )
    hooks = only("MutatingWebhookConfiguration", manifests)["webhooks"]
    assert [base64.b64decode(one["clientConfig"]["caBundle"]).decode() for one in hooks] == [own["caBundle"]] * 3


def test_the_documented_argo_cd_settings_cover_all_that_differs_between_renders(need):
    need("helm")
    blocks = (one.partition("```")[0] for one in (ROOT / "docs/install.md").read_text().split("```yaml")[1:])
    (ignored,) = (yaml.safe_load(one)["spec"]["ignoreDifferences"] for one in blocks if "ignoreDifferences" in one)

    def leaves(value, path=""):
        if isinstance(value, dict):
            return [leaf for key, one in value.items() for leaf in leaves(one, f"{path}.{key}")]
        if isinstance(value, list):
            return [leaf for one in value for leaf in leaves(one, f"{path}[]")]
        return [(path, value)]

    first, second = (
        {
            (one["kind"], one["metadata"]["name"], *leaf)
            for one in render(webhook={"enabled": True})
            for leaf in leaves(one)
        }
        for _ in range(2)
    )
    changed = {(kind, name, ".data" if path.startswith(".data.") else path) for kind, name, path, _ in first - second}
    assert changed == {(one["kind"], one["name"], path) for one in ignored for path in one["jqPathExpressions"]}


def test_helm_keeps_its_certificate_across_upgrades(plane, rig):
    def secret(*flags):
        return only("Secret", render("--namespace=default", *flags, webhook={"enabled": True}))

    plane.create(installed := secret())
    rig.callback(plane.delete, installed)
    assert secret("--is-upgrade", "--dry-run=server", f"--kubeconfig={plane.kubeconfig}") == installed

"""The chart's kube-scheduler: its image, its probe, its plugins, and its place in the API server's queues."""

import pytest
import urllib3

from tests.support.build import REQUIRED, is_in, node, pods
from tests.support.chart import CHART, NAME, Release, config_files, helm, only, render
from tests.support.control_plane import PODS, ControlPlane
from tests.support.processes import Process, free_port, program, status_of, until, write_yaml

FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def scheduler_container(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][1]


@pytest.mark.parametrize(
    ("cluster", "given", "tag", "probe"),
    [
        ("1.31", "", "v1.31.0", "/readyz"),
        ("v1.29.0-eks-1a2b3c", "", "v1.29.0", "/healthz"),
        ("v1.33.5-gke.1080000", "", "v1.33.5", "/readyz"),
        ("v1.31.4+k3s1", "v1.30.14", "v1.30.14", "/healthz"),
        ("1.32", "patched", "patched", "/readyz"),
    ],
)
def test_the_image_tag_exists_and_the_probe_suits_it(cluster, given, tag, probe):
    manifests = render(f"--kube-version={cluster}", kubeScheduler={"image": {"tag": given}})
    container = scheduler_container(only("Deployment", manifests))
    assert (container["image"].partition(":")[2], container["readinessProbe"]["httpGet"]["path"]) == (tag, probe)


def test_a_cluster_below_the_floor_is_refused():
    assert "kubeVersion" in helm("template", CHART, "--kube-version=v1.28.15-eks-1a2b3c", check=False).stderr


def test_the_plugin_config_reaches_the_extender_beside_the_users_own_profile():
    theirs = [{"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 7}}]
    own = {"plugins": {"score": {"enabled": [{"name": "ImageLocality", "weight": 3}]}}}
    written = config_files(render(kubeScheduler={"pluginConfig": theirs}, config={"profiles": [own]}))
    assert written["extender.yaml"]["profiles"] == [own | {"pluginConfig": theirs}]


def test_it_is_unready_until_it_can_sync_and_then_runs_the_users_plugin_config(plane, rig):
    confined = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("kubernetes.io/hostname", "small")]}}}
    theirs = [
        {"name": "NodeAffinity", "args": confined},
        {"name": "DefaultPreemption", "args": {"minCandidateNodesAbsolute": 7}},
    ]
    release = Release(
        plane, "tuned", schedulerName="tuned", kubeScheduler={"pluginConfig": theirs, "extenderWeight": 2}
    )
    rig.callback(release.uninstall)
    plane.create(node("small", cpu=2), node("large", cpu=64))
    config = release.scheduler_config(rig.extender(shortlist=0).url)
    preemption = {"minCandidateNodesAbsolute": 7, "minCandidateNodesPercentage": 100}
    assert {"name": "DefaultPreemption", "args": preemption} in config["profiles"][0]["pluginConfig"]
    assert config["extenders"][0]["weight"] == 2

    # Like a scheduler that is newer than its cluster, it then cannot list a kind that it waits for.
    bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
    taken = plane.call("GET", f"{bindings}/tuned-scheduler")
    plane.call("DELETE", f"{bindings}/tuned-scheduler")
    port, file = free_port(), write_yaml(plane.folder / "tuned.yaml", config)
    flags = [f"--config={file}", "--bind-address=127.0.0.1", f"--secure-port={port}"]
    flags += [f"--tls-cert-file={plane.cert_file}", f"--tls-private-key-file={plane.key_file}"]
    flags += [f"--{step}-kubeconfig={release.kubeconfig}" for step in ("authentication", "authorization")]
    scheduler = rig.enter_context(Process(plane.folder, [program("kube-scheduler"), *flags]))
    kubelet = urllib3.PoolManager(retries=False, timeout=5, ssl_context=plane.tls)
    probe = scheduler_container(release.deployment)["readinessProbe"]["httpGet"]["path"]
    scheduler.wait_for(lambda: status_of(f"https://127.0.0.1:{port}/healthz", kubelet) == 200)
    scheduler.wait_for(lambda: "forbidden" in scheduler.log())
    if int(plane.call("GET", "/version")["minor"]) >= 31:
        assert status_of(f"https://127.0.0.1:{port}{probe}", kubelet) == 500
    plane.call("POST", bindings, taken | {"metadata": {"name": "tuned-scheduler"}})
    scheduler.wait_for(lambda: status_of(f"https://127.0.0.1:{port}{probe}", kubelet) == 200)

    plane.create(*pods("main", 2, schedulerName="tuned"), *pods("sampled", 2, schedulerName="tuned-sampled"))
    rig.expect(small=4)


class FairPlane(ControlPlane):
    def wait_for_api(self):
        """The API server has only just been started, so it costs little to start it again."""
        self.api_server.kill()
        self.api_server.command.append("--enable-priority-and-fairness=true")  # the last of a repeated flag counts
        self.api_server.start()
        super().wait_for_api()


def test_bindings_and_the_lease_are_queued_like_the_default_schedulers(tmp_path, need):
    for name in ("etcd", "kube-apiserver"):
        need(name)
    with FairPlane(tmp_path) as plane:
        release = Release(plane, "fair")
        headers = {"Authorization": f"Bearer {release.token()}"}

        def name_of(plural, uid):
            items = plane.call("GET", f"{FLOW_CONTROL}/{plural}")["items"]
            return next((one["metadata"]["name"] for one in items if one["metadata"]["uid"] == uid), None)

        def queue_of(method, path):
            answer = plane.http.request(method, plane.url + path, json={}, headers=headers).headers
            return (
                name_of("flowschemas", answer.get("X-Kubernetes-PF-FlowSchema-UID")),
                name_of("prioritylevelconfigurations", answer.get("X-Kubernetes-PF-PriorityLevel-UID")),
            )

        def queues():
            lease = f"/apis/coordination.k8s.io/v1/namespaces/fair/leases/{NAME}"
            return [queue_of("POST", f"{PODS}/p/binding"), queue_of("GET", "/api/v1/nodes"), queue_of("PUT", lease)]

        ours = [("fair", "workload-high"), ("fair", "workload-high"), ("fair-lease", "leader-election")]
        until(lambda: queues() == ours, what=queues)
        release.upgrade("--set=flowSchema.create=false")
        until(lambda: queues() == [("service-accounts", "workload-low")] * 3, what=queues)

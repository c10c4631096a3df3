"""From the last release to this one, back, forth again and out, with all that marks nodes and pods switched on."""

import json
from importlib.metadata import version

import pytest

from tests.nodes import workloads
from tests.nodes.cluster import is_ready
from tests.nodes.images import REPOSITORY
from tests.nodes.release import IN_OURS, ON_BIG, block_in, last_releases_chart, leader, replicas, seconds_to_ready
from tests.nodes.workloads import SHOP, deployment, pods_of, running
from tests.support import build
from tests.support.chart import NAME
from tests.support.control_plane import POLICY_CRD
from tests.support.processes import LAST_RELEASE

MARKS = "scheduler-extender/", "no-pod-ip", "pod-deletion-cost", "SufficientIP", "scale-down-disabled", "do-not-disrupt"
WAITING = 2


def containers(cluster):
    """A restart changes a container's ID."""
    pods = filter(is_ready, cluster.items("pods", f"--namespace={SHOP}"))
    return {one["status"]["containerStatuses"][0]["containerID"] for one in pods}


def stand_ins(cluster):
    return cluster.items("pods", "--all-namespaces", "--selector=scheduler-extender/stand-in")


def marks(cluster):
    found = [*cluster.items("nodes"), *cluster.items("pods", "--all-namespaces")]
    said = json.dumps([[one["metadata"], one["spec"].get("taints"), one["status"].get("conditions")] for one in found])
    return {mark for mark in MARKS if mark in said}


def serves(cluster, tag):
    """Waits until only that version runs, and sees it place a pod."""
    cluster.kubectl("rollout", "status", f"deployment/{NAME}", IN_OURS, "--timeout=15m")
    cluster.until(lambda: len(replicas(cluster)) == 1 and leader(cluster))
    assert leader(cluster)["spec"]["containers"][0]["image"] == f"{REPOSITORY}:{tag}"
    print(f"{tag} was ready after {seconds_to_ready(leader(cluster)):.0f} s")
    workloads.start(cluster, deployment("probe", 1, schedulerName=NAME, nodeSelector={"kubernetes.io/hostname": "big"}))
    workloads.remove(cluster, "probe")


@pytest.fixture(scope="module")
def before(cluster, tmp_path_factory):
    """The containers that run under the last release."""
    cluster.shell(f"helm uninstall {NAME} {IN_OURS} --ignore-not-found --wait")
    cluster.uninstall(POLICY_CRD)
    chart = last_releases_chart(tmp_path_factory.mktemp("released"))
    template = chart / "templates/deployment.yaml"
    template.write_text(template.read_text().replace("failureThreshold: 90", "failureThreshold: 450"))
    values = f"image.repository={REPOSITORY},replicas=1,autoscaling.enabled=true"
    values += f",{ON_BIG},config.ip.sources={{pod-cidr}},config.ip.publish=true"
    cluster.shell(f"helm install {NAME} {chart} {IN_OURS} --set '{values}'")
    serves(cluster, LAST_RELEASE.name)
    cluster.kubectl("label", "node", "tiny", "pool=small")  # a unit that names a host could not grow
    cluster.apply(SHOP, build.policy(build.unit("small"), name="kept", selector={"app": "kept"}))
    free = workloads.free_ips_of_tiny(cluster)
    cluster.apply(SHOP, deployment("kept", free + WAITING, schedulerName=NAME))
    cluster.until(lambda: running(cluster, "kept").total() == free and len(stand_ins(cluster)) == WAITING)
    cluster.until(lambda: marks(cluster) >= {"no-pod-ip", "pod-deletion-cost", "SufficientIP"})
    return containers(cluster)


def upgrade(cluster):
    cluster.shell(block_in("docs/operations.md", "helm upgrade").replace("extender doctor", ""))
    serves(cluster, version("scheduler-extender"))


def test_an_upgrade_leaves_every_workload_running(cluster, before):
    upgrade(cluster)
    assert containers(cluster) == before


def test_a_rollback_does(cluster, before):
    cluster.shell(f"helm rollback {NAME} {IN_OURS}")
    serves(cluster, LAST_RELEASE.name)
    assert containers(cluster) == before


def test_an_uninstall_does_and_leaves_only_the_crd_and_the_policies(cluster, before):
    upgrade(cluster)
    cluster.until(lambda: len(stand_ins(cluster)) == WAITING and marks(cluster) >= {"no-pod-ip", "pod-deletion-cost"})
    cluster.shell(f"helm uninstall {NAME} {IN_OURS}")
    cluster.until(lambda: not cluster.items("pods", IN_OURS))
    assert (marks(cluster), containers(cluster)) == (set(), before)
    assert [one["metadata"]["name"] for one in cluster.items("resourcepolicies", f"--namespace={SHOP}")] == ["kept"]
    assert len(pods_of(cluster, "kept")) == running(cluster, "kept").total() + WAITING

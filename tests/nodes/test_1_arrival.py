"""Stock scheduling runs a node out of IPs. A user then follows the README. Each test goes on from the one before."""

import json

from tests.nodes import workloads
from tests.nodes.cluster import IPS_OF_TINY, is_ready
from tests.nodes.release import block_in, replicas, seconds_to_ready
from tests.nodes.workloads import SHOP, deployment, pods_of, running, sandbox_failures
from tests.support.chart import NAME

BURST = 14


def stuck(cluster):
    return [one for one in pods_of(cluster, "burst") if not is_ready(one)]


def test_stock_leaves_a_burst_in_container_creating(cluster):
    cluster.apply(SHOP, deployment("burst", BURST))
    cluster.until(lambda: running(cluster, "burst") == {"big": BURST // 2, "tiny": IPS_OF_TINY})
    cluster.until(lambda: len(sandbox_failures(cluster, "burst")) >= 2)
    states = [one["status"]["containerStatuses"][0]["state"] for one in stuck(cluster)]
    assert states == [{"waiting": {"reason": "ContainerCreating"}}] * (BURST // 2 - IPS_OF_TINY)


def test_the_tools_see_the_limit_the_stuck_pods_and_the_load(cluster):
    cluster.until(lambda: "2 pods cannot get an IP on tiny" in cluster.shell("extender doctor || true"))
    cluster.until(lambda: len(cluster.items("nodes.metrics.k8s.io")) == 2)  # a kubelet in a burst answers too late
    said = cluster.shell(block_in("README.md", "extender snapshot"))
    assert "pod-cidr on 2 nodes (big, tiny)" in said and f"{IPS_OF_TINY} to 253 IPs" in said
    assert "metrics-server, the first source with readings: 2 nodes" in said
    saved = json.loads((cluster.folder / "snapshot.json").read_text())["items"]
    noted = {one["metadata"]["name"] for one in saved if "scheduler-extender/no-ip" in json.dumps(one["metadata"])}
    assert noted == {one["metadata"]["name"] for one in stuck(cluster)}
    assert "data:image" in (cluster.folder / "report.html").read_text()


def test_shadow_mode_runs_in_a_restricted_namespace(cluster):
    findings = json.loads(cluster.shell("extender doctor --json"))["findings"]
    cluster.shell(next(one["command"] for one in findings if "cannot get an IP" in one["text"]))
    workloads.start(cluster, deployment("web", 2))
    said = cluster.shell(block_in("README.md", "helm install"))
    (replica,) = replicas(cluster)
    print(said, f"Ready after {seconds_to_ready(replica):.0f} s")
    assert "Shadow mode is on" in said and "We would have evicted 2 pods" in said


def test_going_live_takes_a_namespaces_pods_through_the_webhook(cluster):
    cluster.shell(block_in("docs/install.md", "shadow.enabled=false"))
    cluster.kubectl("rollout", "status", "deployment/web", f"--namespace={SHOP}", "--timeout=10m")
    assert [one["spec"]["schedulerName"] for one in pods_of(cluster, "web")] == [f"{NAME}-sampled"] * 2


def test_the_pods_that_were_stuck_before_we_came_are_told_why(cluster):
    """They are the default scheduler's, so we do not evict them."""

    def told():
        events = cluster.items("events", f"--namespace={SHOP}", "--field-selector=reason=StuckWithoutIp")
        return {one["involvedObject"]["name"] for one in events}

    cluster.until(lambda: told() == {one["metadata"]["name"] for one in stuck(cluster)})
    assert len(told()) == 2
    cluster.kubectl("uncordon", "tiny")
    assert "Traceback" not in "".join(
        cluster.kubectl("logs", f"--namespace={NAME}", one["metadata"]["name"]) for one in replicas(cluster)
    )
    cluster.shell(f"kubectl exec -n {NAME} deploy/{NAME} -- /opt/extender/bin/extender doctor")

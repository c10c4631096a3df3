"""Real IPs and real load, with the chart's defaults."""

import time

from tests.nodes import workloads
from tests.nodes.cluster import IPS_OF_TINY
from tests.nodes.workloads import deployment, sandbox_failures

HOST = "kubernetes.io/hostname"


def test_every_pod_of_a_burst_runs(cluster):
    workloads.remove(cluster, "burst")
    assert workloads.start(cluster, deployment("again", 14)) == {"big": 14 - IPS_OF_TINY, "tiny": IPS_OF_TINY}
    assert not sandbox_failures(cluster, "again")
    workloads.remove(cluster, "again")


def cores_used(cluster, node):
    return (
        int(cluster.call("GET", f"/apis/metrics.k8s.io/v1beta1/nodes/{node}")["usage"]["cpu"].removesuffix("n")) / 1e9
    )


def node_of_a_single_pod(cluster, name, labels=None):
    (node,) = workloads.start(cluster, deployment(name, 1, labels={"app": name} | (labels or {})))
    return node


def test_new_pods_avoid_the_node_where_a_pod_burns_cpu(cluster):
    """It asks for next to nothing, and the other node holds our replicas, so stock prefers it."""
    workloads.start(cluster, deployment("burner", 1, "while true; do :; done", nodeSelector={HOST: "tiny"}))
    cluster.until(lambda: cores_used(cluster, "tiny") > cores_used(cluster, "big") + 0.4)
    time.sleep(180)  # most of `load.window`
    # No more, as each counts for 250m until it is measured, and an emulated node is a third busy with itself.
    assert [node_of_a_single_pod(cluster, name) for name in ("first", "second")] == ["big"] * 2
    assert node_of_a_single_pod(cluster, "stock", {"scheduler-extender/ignore": "true"}) == "tiny"
    workloads.remove(cluster, "burner", "stock", "first", "second")

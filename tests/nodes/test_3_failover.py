"""Pods keep coming while the leader is lost. They may have the IPs of one node, and a few places on the other."""

from collections import Counter

from tests.nodes import workloads
from tests.nodes.cluster import IPS_OF_TINY
from tests.nodes.release import IN_OURS, are_ready, leader, replicas
from tests.nodes.workloads import SHOP, deployment, pods_of, running, sandbox_failures
from tests.support import build

CAP = 3
FREE_ON_TINY = IPS_OF_TINY - 1  # beside a replica of ours


def policy(cap):
    on = [{"resource": "ecs", "nodeSelector": {"kubernetes.io/hostname": name}} for name in ("tiny", "big")]
    return build.policy(on[0], on[1] | {"max": cap}, name="capped", selector={"app": "capped"})


def bound(cluster):
    return Counter(one["spec"].get("nodeName") for one in pods_of(cluster, "capped"))


def test_the_standby_takes_over_from_a_killed_container(cluster):
    first = leader(cluster)
    (standby,) = (one for one in replicas(cluster) if one["metadata"]["name"] != first["metadata"]["name"])
    cluster.kubectl("delete", "pod", IN_OURS, standby["metadata"]["name"])  # it comes back on the other node
    cluster.until(lambda: are_ready(cluster, 2))
    assert {one["spec"]["nodeName"] for one in replicas(cluster)} == {"big", "tiny"}

    cluster.apply(SHOP, policy(CAP))
    workloads.start(cluster, deployment("capped", 2))
    first = leader(cluster)
    (container,) = (one["containerID"] for one in first["status"]["containerStatuses"] if one["name"] == "extender")
    cluster.guests["big"].run(f"ctr --namespace=k8s.io task kill --signal=KILL {container.partition('://')[2]}")
    cluster.apply(SHOP, deployment("capped", 10))
    cluster.until(lambda: running(cluster, "capped").total() >= FREE_ON_TINY + CAP)
    assert leader(cluster)["spec"]["nodeName"] == "tiny"
    cluster.until(lambda: are_ready(cluster, 2))
    assert bound(cluster) == {"tiny": FREE_ON_TINY, "big": CAP, None: 10 - FREE_ON_TINY - CAP}
    assert not sandbox_failures(cluster, "capped")


def test_scheduling_goes_on_through_a_drain_of_the_leaders_node(cluster):
    cluster.apply(SHOP, policy(CAP + 2))
    cluster.kubectl("drain", "tiny", "--delete-emptydir-data", "--timeout=15m")
    workloads.start(cluster, deployment("after", 1))
    assert leader(cluster)["spec"]["nodeName"] == "big"
    cluster.until(lambda: running(cluster, "capped").total() >= CAP + 2 and are_ready(cluster, 2))
    assert bound(cluster) == {"big": CAP + 2, None: 10 - CAP - 2}

    cluster.kubectl("uncordon", "tiny")
    cluster.until(lambda: running(cluster, "capped").total() == 10)
    assert bound(cluster) == {"tiny": IPS_OF_TINY, "big": CAP + 2}
    assert not sandbox_failures(cluster, "capped")
    workloads.remove(cluster, "after", "capped")

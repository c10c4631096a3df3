"""The agent on the node `tiny`, which a label turns on and off, and the cgroups of the pods there."""

from contextlib import contextmanager

from tests.nodes.cluster import is_ready
from tests.nodes.workloads import SHOP, deployment
from tests.support.chart import NAME

ON_TINY = {"nodeSelector": {"kubernetes.io/hostname": "tiny"}}
VALUES = "agent.enabled=true,agent.nodeSelector.agent=wanted"
BATCH = {"koordinator.sh/qosClass": "BE"}


def agents(cluster):
    return cluster.items("pods", f"--namespace={NAME}-agent")


@contextmanager
def running_agent(cluster):
    cluster.kubectl("label", "node", "tiny", "agent=wanted")
    try:
        cluster.until(lambda: [*map(is_ready, agents(cluster))] == [True])
        yield Cgroups(cluster, agents(cluster)[0])
    finally:
        cluster.kubectl("label", "node", "tiny", "agent-")
        cluster.until(lambda: not agents(cluster))


class Cgroups:
    """Those of a pod with one container."""

    def __init__(self, cluster, pod):
        self._node, self.name = cluster.guests["tiny"], pod["metadata"]["name"]
        name = f"cri-containerd-{pod['status']['containerStatuses'][0]['containerID'].rpartition('/')[2]}.scope"
        self.container = self._node.run(f"find /sys/fs/cgroup -name {name}")

    def read(self, file):
        """`../` leads to the pod's."""
        return self._node.run(f"cat {self.container}/{file}")

    def stat(self, file):
        return {name: int(value) for name, value in map(str.split, self.read(file).splitlines())}

    def freeze(self, is_frozen):
        self._node.run(f"echo {int(is_frozen)} > {self.container}/cgroup.freeze")


def pod(name, script, requests, limits, labels=None, annotations=None, **spec):
    made = deployment(name, 1, script, **ON_TINY, **spec)["spec"]["template"]
    made["spec"]["containers"][0]["resources"] = {"requests": requests, "limits": limits}
    metadata = {"name": name, "labels": {"app": name} | (labels or {}), "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": made["spec"]}


@contextmanager
def running_pods(cluster, *pods):
    def read(one):
        return cluster.call("GET", f"/api/v1/namespaces/{SHOP}/pods/{one['metadata']['name']}")

    cluster.apply(SHOP, *pods)
    try:
        cluster.until(lambda: all(is_ready(read(one)) for one in pods))
        yield [Cgroups(cluster, read(one)) for one in pods]
    finally:
        cluster.kubectl("delete", "pods", f"--namespace={SHOP}", *(one["metadata"]["name"] for one in pods))

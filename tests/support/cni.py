"""The objects that CNIs publish, and a kubelet whose sandboxes fail when a node's IPs run out."""

import itertools
import time
from collections import Counter
from ipaddress import ip_network

from tests.support import build
from tests.support.background import Background

CILIUM_CRD = build.crd("cilium.io", "v2", "CiliumNode", "ciliumnodes", scope="Cluster")
AZURE_CRD = build.crd("acn.azure.com", "v1alpha", "NodeNetworkConfig", "nodenetworkconfigs")
MESSAGES = {
    "aws": 'plugin type="aws-cni" name="aws-cni" failed (add): add cmd: failed to assign an IP address to container',
    "host-local": "failed to allocate for range 0: no IP addresses available in range set: 10.4.0.1-10.4.0.14",
    "cilium": "unable to allocate IP via local cilium agent: [POST /ipam][502] postIpamFailure range is full",
    "cilium without a range": 'unable to allocate from pool \\"default\\" (family ipv4): pool not (yet) available',
    "azure": "AllocateIPConfig failed: not enough IPs available for nc-1, waiting on Azure CNS to allocate more",
    "older azure": "AllocateIPConfig failed: no IPs available, waiting on Azure CNS to allocate more",
    "calico": 'plugin type="calico" failed (add): failed to request IPv4 addresses: Assigned 0 out of 1 requested',
}


def addresses(count):
    return {f"10.0.0.{index}": {"resource": "eni-1"} for index in range(count)}


def cilium_node(name, ipam=None, used=0, **spec):
    return {
        "apiVersion": "cilium.io/v2",
        "kind": "CiliumNode",
        "metadata": {"name": name},
        "spec": {"health": {"ipv4": "10.0.0.2"}, "ingress": {}, "ipam": ipam or {}} | spec,
        "status": {"ipam": {"used": addresses(used)} if used else {}},
    }


def cilium_config(ipam="cluster-pool", namespace="kube-system", **data):
    data = {"ipam": ipam} | {key.replace("_", "-"): value for key, value in data.items()}
    metadata = {"name": "cilium-config", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def cilium_pools(*cidrs, needed, **flags):
    requested = {"pool": "default", "needed": {"ipv4-addrs": needed}}
    return {"pools": {"requested": [requested], "allocated": [{"pool": "default", "cidrs": list(cidrs)} | flags]}}


def network_config(name, most=250, held=(), released=0, **container):
    container = {"assignmentMode": "dynamic", "type": "vnet", "ipAssignments": [{"ip": ip} for ip in held]} | container
    return {
        "apiVersion": "acn.azure.com/v1alpha",
        "kind": "NodeNetworkConfig",
        "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {"ipsNotInUse": [f"id-{index}" for index in range(released)]},
        "status": {"scaler": {"maxIPCount": most}, "networkContainers": [container]},
    }


def ec2_node(name, instance_type="t3.medium", labels=None, **options):
    return build.node(name, {"node.kubernetes.io/instance-type": instance_type} | (labels or {}), **options)


def aws_node(on, name=None, container=None, **env):
    """A value that is no text stands for `valueFrom`."""
    metadata = {"namespace": "kube-system"} | build.owned_by("DaemonSet", "aws-node")
    pod = build.pod(name or f"aws-node-{on}", {"k8s-app": "aws-node"}, on=on, meta=metadata, hostNetwork=True)
    variables = [{"name": key, "value" if isinstance(one, str) else "valueFrom": one} for key, one in env.items()]
    pod["spec"]["containers"][0] |= {"name": "aws-node", "env": variables} | (container or {})
    return pod


def with_cidrs(node, *cidrs):
    return node | {"spec": node["spec"] | {"podCIDR": cidrs[0], "podCIDRs": list(cidrs)}}


def failure(uid, at, message=MESSAGES["aws"], name="failure", pod_name="", namespace="default", host=""):
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": {"kind": "Pod", "namespace": namespace, "name": pod_name, "uid": uid},
        "source": {"component": "kubelet", "host": host},
        "type": "Warning",
        "reason": "FailedCreatePodSandBox",
        "message": f"Failed to create pod sandbox: failed to setup network for sandbox {name}: {message}",
        "firstTimestamp": build.stamp(at),
        "lastTimestamp": build.stamp(at),
    }


class Kubelet(Background):
    """`ips` is what each node really has. Any other has enough. `ranges` is where a node's IPs come from."""

    pause = 0.4
    _numbers = itertools.count()

    def __init__(self, plane, ips, cni="aws", ranges=None):
        super().__init__()
        self._plane, self._message, self.ips = plane, MESSAGES[cni], ips
        self._ranges = ranges or {}
        self.failed = set()

    def step(self):
        bound = [pod for pod in self._plane.pods() if pod["spec"].get("nodeName")]
        in_use = Counter(pod["spec"]["nodeName"] for pod in bound if pod["status"].get("podIP"))
        for pod in (pod for pod in bound if not pod["status"].get("podIP")):
            node, metadata, number = pod["spec"]["nodeName"], pod["metadata"], next(self._numbers)
            if in_use[node] < self.ips.get(node, 999):
                in_use[node] += 1
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": build.stamp(time.time())}
                ip = str(ip_network(self._ranges[node])[2]) if node in self._ranges else "10.0.0.9"
                status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}
                conditions = [*pod["status"].get("conditions", []), ready]
                self._plane.patch(pod, {"status": status | {"conditions": conditions}}, "/status")
            else:
                self.failed.add(metadata["name"])
                event = failure(metadata["uid"], time.time(), self._message, f"f{number}", metadata["name"], host=node)
                self._plane.create(event)

    def running(self, prefix=""):
        return Counter(pod["spec"]["nodeName"] for pod in self._plane.pods(prefix) if pod["status"].get("podIP"))

"""Autoscalers for a real control plane: our model, and Cluster Autoscaler or Karpenter built with its kwok provider."""

import asyncio
import ctypes
import fcntl
import itertools
import json
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import yaml

from extender.features.registry import Config, new_cluster
from extender.kube import objects
from extender.kube.convert import convert
from extender.state.pods.pods import reduce_pod
from extender.tools.simulate.model.autoscaler import Autoscaler
from tests.support import build
from tests.support.background import Background
from tests.support.control_plane import path_of
from tests.support.processes import Process, free_port

NODES, ALL_PODS = "/api/v1/nodes", "/api/v1/pods"
GROUP = "example.com/group"  # on every node that an autoscaler has made
CORES = 4
HOSTNAME = "kubernetes.io/hostname"


def status(at, namespace="default"):
    """Cluster Autoscaler's."""
    written = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S.%f000 +0000 UTC")
    annotations = {"cluster-autoscaler.kubernetes.io/last-updated": written}
    metadata = {"name": "cluster-autoscaler-status", "namespace": namespace, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def remove_signs(plane):
    """Or the next test's extender would take an autoscaler to be restarting."""
    plane.call("DELETE", path_of(status(0)), allow=[404])
    plane.call("DELETE", "/apis/coordination.k8s.io/v1/namespaces/default/leases")
    for namespace in {one["metadata"]["namespace"] for one in plane.call("GET", "/api/v1/events")["items"]}:
        plane.call("DELETE", f"/api/v1/namespaces/{namespace}/events")


class Pool(NamedTuple):
    name: str
    most: int = 30  # nodes in each zone
    zones: tuple[str, ...] = ("z1",)
    ips: int | None = None

    def node(self, zone, name):
        labels = {"pool": self.name, GROUP: f"{self.name}-{zone}", "kubernetes.io/os": "linux"}
        return build.node(name, labels, cpu=CORES, ips=self.ips, zone=zone) | {"kind": "Node"}


def as_node(listed):
    return listed | {"apiVersion": "v1", "kind": "Node"}


class Kubelets(Background):
    pause = 0.5

    def __init__(self, plane):
        super().__init__()
        self._plane = plane

    def step(self):
        for node in map(as_node, self._plane.call("GET", NODES)["items"]):
            name = node["metadata"]["name"]
            if node["metadata"]["labels"].get(HOSTNAME) != name:
                self._plane.patch(node, {"metadata": {"labels": {HOSTNAME: name}}})
            if not node["status"].get("conditions"):
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": build.stamp(time.time())}
                self._plane.patch(node, {"status": {"conditions": [ready]}}, "/status")
        self._plane.start_pods()


class Model(Background):
    """It reads the API afresh at each scan, and writes its status and its events as Cluster Autoscaler does."""

    pause, name = 0.3, "Cluster Autoscaler"

    def __init__(self, plane, pools, consolidates, starts_in=1):
        super().__init__()
        self._plane, self._pools, self._consolidates, self._starts_in = plane, pools, consolidates, starts_in
        self._upcoming, self._numbers, self._answered, self._unneeded_since = {}, itertools.count(), set(), {}
        plane.create(status(time.time()))

    def __exit__(self, *_):
        super().__exit__()
        self._plane.call("DELETE", path_of(status(0)), allow=[404])

    def step(self):
        plane, now = self._plane, time.time()
        plane.patch(status(now), status(now))
        for name in [name for name, (_, due) in self._upcoming.items() if due <= now]:
            plane.create(self._upcoming.pop(name)[0])
        pods, nodes = plane.call("GET", ALL_PODS)["items"], plane.call("GET", NODES)["items"]
        cluster, sources = new_cluster(Config()), {pod["metadata"]["uid"]: convert(pod, objects.Pod) for pod in pods}
        for node in nodes:
            cluster.set_node(convert(node, objects.Node), now)
        for source in sources.values():
            cluster.set_pod(reduce_pod(source), now)
        autoscaler = Autoscaler(cluster, 0)
        self._grow(autoscaler, list(cluster.pending.values()), nodes, now)
        if self._consolidates:
            self._shrink(autoscaler, cluster, nodes, lambda pod: reduce_pod(sources[pod.uid], to_place=True), now)

    def _grow(self, autoscaler, pods, nodes, now):
        upcoming = [node for node, _ in self._upcoming.values()]
        sizes = [node["metadata"]["labels"].get(GROUP) for node in nodes + upcoming]
        groups = [
            [
                pool.node(zone, f"{pool.name}-{zone}-{next(self._numbers)}")
                for _ in range(pool.most - sizes.count(f"{pool.name}-{zone}"))
            ]
            for pool in self._pools
            for zone in pool.zones
        ]
        upcoming, *possible = ([convert(node, objects.Node) for node in group] for group in (upcoming, *groups))
        added, declined = autoscaler.scale_up(pods, upcoming, possible, now)
        by_name = {node["metadata"]["name"]: node for group in groups for node in group}
        self._upcoming |= {node.metadata.name: (by_name[node.metadata.name], now + self._starts_in) for node in added}
        for pod in (pod for pod in declined if pod.uid not in self._answered):
            self._answered.add(pod.uid)
            subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name}
            event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": pod.uid, "namespace": pod.namespace}}
            said = {"involvedObject": subject, "reason": "NotTriggerScaleUp", "lastTimestamp": build.stamp(now)}
            self._plane.create(event | said | {"source": {"component": "cluster-autoscaler"}})

    def _shrink(self, autoscaler, cluster, nodes, replacement, now):
        removable = [
            node["metadata"]["name"]
            for node in nodes
            if GROUP in node["metadata"]["labels"]
            and "cluster-autoscaler.kubernetes.io/scale-down-disabled" not in node["metadata"].get("annotations", {})
        ]
        unneeded = autoscaler.scale_down(removable, replacement, now)
        self._unneeded_since = {name: self._unneeded_since.get(name, now) for name in unneeded}
        for name in [name for name, since in self._unneeded_since.items() if now > since + 3]:
            self._plane.delete(build.node(name))
            for pod in cluster.nodes.details[cluster.nodes.row_of[name]].pods:
                self._plane.delete(build.pod(pod.name))


class ClusterAutoscaler(ExitStack):
    program, name = "cluster-autoscaler", "Cluster Autoscaler"

    def __init__(self, plane, pools, consolidates):
        super().__init__()
        templates = [self._template(pool, zone) for pool in pools for zone in pool.zones]
        provider = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "nodegroups": {"fromNodeLabelKey": GROUP},
            "nodes": {"skipTaint": True},
            "configmap": {"name": "kwok-provider-templates"},
        }
        files = {"config": provider, "templates": {"apiVersion": "v1", "kind": "List", "items": templates}}
        for key, content in files.items():
            head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"kwok-provider-{key}"}}
            plane.create(head | {"data": {key: yaml.safe_dump(json.loads(json.dumps(content)))}})
            self.callback(plane.delete, head)
        flags = ["--cloud-provider=kwok", f"--kubeconfig={plane.kubeconfig}", "--namespace=default"]
        flags += [f"--address=127.0.0.1:{free_port()}"]
        flags += ["--scale-down-unneeded-time=10s", "--scale-down-delay-after-add=10s"] * bool(consolidates)
        flags += ["--unremovable-node-recheck-timeout=10s"] * bool(consolidates)
        settings = {"KWOK_PROVIDER_MODE": "local", "KUBECONFIG": str(plane.kubeconfig), "POD_NAMESPACE": "default"}
        self.process = self.enter_context(Process(plane.folder, [self.program, *flags], **settings))

    @staticmethod
    def _template(pool, zone):
        node = pool.node(zone, f"{pool.name}-{zone}")
        node["metadata"]["annotations"]["cluster-autoscaler.kwok.nodegroup/max-count"] = str(pool.most)
        node["status"]["conditions"] = []  # its copies share its hostname until the kubelet has made them ready
        return node


class Karpenter(ExitStack):
    program, name = "karpenter", "Karpenter"
    _KINDS = (
        ("karpenter.sh", "v1", "NodePool", "nodepools"),
        ("karpenter.sh", "v1", "NodeClaim", "nodeclaims"),
        ("karpenter.kwok.sh", "v1alpha1", "KWOKNodeClass", "kwoknodeclasses"),
    )

    def __init__(self, plane, pools, consolidates):
        super().__init__()
        self._plane = plane
        for kind in self._KINDS:
            crd = build.crd(*kind, scope="Cluster")
            crd["spec"]["versions"][0]["subresources"] = {"status": {}}
            plane.install(crd)
        self.callback(self._clear)
        node_class = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "any"}}
        plane.create(node_class | {"spec": {}}, *(self._node_pool(pool, consolidates) for pool in pools))
        ready = {"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": build.stamp(time.time())}
        plane.patch(node_class, {"status": {"conditions": [ready | {"message": ""}]}}, "/status")
        types = plane.folder / "instance-types.json"
        types.write_text(json.dumps([self._instance_type({zone for pool in pools for zone in pool.zones})]))
        command = [self.program, "--leader-election-namespace=default", f"--instance-types-file-path={types}"]
        self.process = self.enter_context(Sealed(plane, command, KUBECONFIG=str(plane.kubeconfig)))

    @staticmethod
    def _instance_type(zones):
        def offering(zone):
            terms = build.is_in("karpenter.sh/capacity-type", "on-demand"), build.is_in(build.ZONE, zone)
            return {"Price": 1, "Available": True, "Requirements": [term["matchExpressions"][0] for term in terms]}

        size = {"cpu": str(CORES), "memory": "16Gi", "pods": "110", "ephemeral-storage": "20Gi"}
        kind = {"name": "c-4x", "architecture": "amd64", "operatingSystems": ["linux"]}
        return kind | {"offerings": list(map(offering, sorted(zones))), "resources": size}

    @staticmethod
    def _node_pool(pool, consolidates):
        metadata = {
            "labels": {"pool": pool.name, GROUP: pool.name},
            "annotations": pool.node("", "")["metadata"]["annotations"],
        }
        claim = {
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "any"},
            "requirements": build.is_in(build.ZONE, *pool.zones)["matchExpressions"],
            "expireAfter": "Never",
        }
        disruption = {
            "consolidationPolicy": "WhenEmpty" if consolidates == "when empty" else "WhenEmptyOrUnderutilized",
            "consolidateAfter": "0s" if consolidates else "Never",
            "budgets": [{"nodes": "100%"}],
        }
        limits = {"cpu": str(CORES * pool.most * len(pool.zones))}
        spec = {"template": {"metadata": metadata, "spec": claim}, "disruption": disruption, "limits": limits}
        return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": pool.name}, "spec": spec}

    def _clear(self):
        for collection in (*(f"/apis/{group}/{version}/{plural}" for group, version, _, plural in self._KINDS), NODES):
            for one in self._plane.call("GET", collection)["items"]:
                path = f"{collection}/{one['metadata']['name']}"
                self._plane.call("PATCH", path, {"metadata": {"finalizers": None}}, allow=[404])
                self._plane.call("DELETE", path, allow=[404])


class Sealed(Process):
    """For a program that listens on every interface: a network of its own, with the API server in it. Needs root."""

    _NEW_NETWORK, _SET_FLAGS, _UP = 0x40000000, 0x8914, 0x1

    def __init__(self, plane, command, **environment):
        self._port = int(plane.url.rpartition(":")[2])
        with ThreadPoolExecutor(1) as thread:  # only the thread that asks is moved, with what it starts
            listener = thread.submit(self._start_inside, plane.folder, command, environment).result()
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(asyncio.start_server(self._relay, sock=listener))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _start_inside(self, folder, command, environment):
        assert ctypes.CDLL(None).unshare(self._NEW_NETWORK) == 0, "cannot make a network namespace"
        listener = socket.socket()
        fcntl.ioctl(listener, self._SET_FLAGS, struct.pack("16sH22x", b"lo", self._UP))
        listener.bind(("127.0.0.1", self._port))
        listener.listen()
        super().__init__(folder, command, **environment)
        return listener

    async def _relay(self, reader, writer):
        async def copy(source, sink):
            with suppress(ConnectionError):
                while chunk := await source.read(65536):
                    sink.write(chunk)
            sink.close()

        from_api, to_api = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(copy(reader, to_api), copy(from_api, writer))

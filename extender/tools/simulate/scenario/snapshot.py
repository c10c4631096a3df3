"""What cluster files say of the present: the pods, where they are, and what they and their nodes use."""

from collections import defaultdict

import numpy as np

from extender.base.jit import Floats
from extender.features.ips.columns import NodeIps
from extender.features.ips.events import NO_IP_ANNOTATION
from extender.features.load.config import LoadConfig
from extender.kube import objects, resources
from extender.state import Cluster, Load, Pod, Workload, load_of_pod
from extender.tools.manifests import Found, Manifest, readings_in


class Snapshot:
    def __init__(self, manifests: list[Manifest], pods: list[Found], cluster: Cluster) -> None:
        """`cluster` has the nodes, and no pods."""
        self.nodes = {one.read_as(objects.Object).metadata.name for one in manifests if one.is_a(resources.NODES)}
        self.pods = pods
        self.on_node: dict[str, list[Found]] = defaultdict(list)
        for found in self.pods:
            if found.pod.node in cluster.nodes.row_of:
                self.on_node[found.pod.node].append(found)
        self.without_ip = {pod for name in self.on_node for pod in self._without_ip(name, cluster)}
        readings = readings_in(manifests, 0, cluster.config[LoadConfig])
        self.readings = {one.node: (one.cpu, one.memory) for one in readings if one.node in cluster.nodes.row_of}
        self.measured = _pod_readings(manifests, [found.pod for found in self.pods])
        self.means = self._workload_means()
        self.loads: dict[Pod, Load] = {}  # for each pod of which the files give any idea
        self.own_loads: dict[str, Load] = {}  # by node: the part of its reading that is no pod's
        for name in self.readings:
            self._divide(name)
        for _, pod in self.pods:
            if pod not in self.loads and (load := self.measured.get(pod) or self.means.get(pod.workload)):
                self.loads[pod] = load

    def running_on(self, name: str) -> list[Pod]:
        return [pod for _, pod in self.on_node.get(name, ()) if pod not in self.without_ip]

    def _without_ip(self, name: str, cluster: Cluster) -> list[Pod]:
        """The marked pods, and the newest beyond the node's limit. One that has started has an IP, limit or not."""
        needy = [found for found in self.on_node[name] if found.pod.needs_ip]
        marked = [pod for source, pod in needy if source.metadata.annotations.get(NO_IP_ANNOTATION) == "true"]
        beyond = len(needy) - len(marked) - int(cluster[NodeIps].capacity[cluster.nodes.row_of[name]])
        doubtful = [pod for _, pod in reversed(needy) if not pod.has_ip and pod not in marked]
        return marked + doubtful[: max(beyond, 0)]

    def _workload_means(self) -> dict[Workload | None, Load]:
        loads: dict[Workload | None, list[Load]] = defaultdict(list)
        for pod, load in self.measured.items():
            if pod.workload:
                loads[pod.workload].append(load)
        return {workload: _as_load(np.mean(of_replicas, axis=0)) for workload, of_replicas in loads.items()}

    def _divide(self, name: str) -> None:
        """The parts add up to the node's reading, although pods are read at other moments than their node."""
        rest, pods = np.array(self.readings[name], np.float64), self.running_on(name)
        measured = {pod: self.measured[pod] for pod in pods if pod in self.measured}
        guessed = {pod: self.means.get(pod.workload, pod.resources.assumed) for pod in pods if pod not in measured}
        for loads in filter(None, (measured, guessed)):
            total = np.sum(list(loads.values()), axis=0)
            # With no pod's reading in the files, nothing tells the pods' part from the node's own.
            taken = np.minimum(total, rest) if self.measured else rest
            factor = taken / np.maximum(total, 1)
            self.loads |= {pod: _as_load(factor * load) for pod, load in loads.items()}
            rest = rest - taken
        self.own_loads[name] = _as_load(rest)


def _as_load(pair: Floats) -> Load:
    return float(pair[0]), float(pair[1])


def _pod_readings(manifests: list[Manifest], pods: list[Pod]) -> dict[Pod, Load]:
    bound, found = {pod.key: pod for pod in pods if pod.node}, {}
    for manifest in manifests:
        if manifest.is_a(resources.POD_METRICS):
            with manifest.blamed():
                item = manifest.read_as(objects.PodMetrics)
                load, pod = load_of_pod(item), bound.get(item.key)
            # A reading carries no UID, so an older one is of an earlier pod with this name.
            if pod and item.containers and objects.epoch(item.timestamp, pod.created) >= pod.created:
                found[pod] = load
    return found

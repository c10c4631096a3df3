"""Batch pods, and the objects that overcommit and the agent go by."""

import itertools
import json

import numpy as np

from extender.features.overcommit.offers import Offers
from extender.features.overcommit.reclaim import Reclaim
from extender.kube import objects
from extender.kube.convert import convert
from extender.moves.candidate import Candidate
from extender.moves.machine import Seen
from extender.moves.recent import Moves
from tests.support import build
from tests.support.world import World

CPU, MEMORY = "kubernetes.io/batch-cpu", "kubernetes.io/batch-memory"
BEST_EFFORT = {"koordinator.sh/qosClass": "BE"}
GIB = 2**30
KOORDINATOR = build.crd("slo.koordinator.sh", "v1alpha1", "NodeSLO", "nodeslos", "Cluster")


def batch_pod(name, cores=1, gib=1, *, limit=None, **options):
    """As the webhook leaves it."""
    made = build.pod(name, BEST_EFFORT, **{"priority": -1000} | options)
    made["spec"]["containers"][0]["resources"] = {
        "requests": {"cpu": "0", "memory": "0", CPU: str(int(1000 * cores)), MEMORY: str(int(gib * GIB))},
        "limits": {"cpu": str(limit or cores), "memory": f"{gib}Gi"},
    }
    return made


def config_map(key, data):
    namespace, name = key.split("/")
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": texts}


def slo_config(**sections):
    """`cpu_burst` stands for the key `cpu-burst-config`."""
    data = {f"{key.replace('_', '-')}-config": value for key, value in sections.items()}
    return config_map("kube-system/ack-slo-config", data)


class Colocated(World):
    """Nodes of ten cores and 100 GiB with overcommit on, and an API server that takes our patches."""

    def __init__(self, *manifests, enabled=True, **config):
        self.nodes = {one["metadata"]["name"]: one for one in manifests if one["kind"] == "Node"}
        self.sources, self._versions = {}, itertools.count(1)
        super().__init__(*manifests, overcommit={"enabled": enabled}, **config)
        self.offers = self.cluster[Offers]
        self.reclaim = Reclaim(self.cluster, {"default-scheduler"}, self.placer.rejections)

    def add(self, *manifests):
        pods = (one for one in manifests if one["kind"] == "Pod")
        self.sources |= {one["metadata"]["name"]: convert(one, objects.Pod) for one in pods}
        super().add(*manifests)

    def read(self, seconds=60, pods=None, **nodes):
        """Each use is cores, or cores and GiB."""

        def as_stated(use):
            cores, gib = use if isinstance(use, tuple) else (use, 0)
            return cores, f"{gib}Gi"

        self.wait(seconds)
        self.add(*(build.reading(name, *as_stated(use)) for name, use in nodes.items()))
        self.add(*(build.pod_reading(name, *as_stated(use)) for name, use in (pods or {}).items()))
        return self

    def land(self, name, patch):
        """Returns whether the node still had the patch's version."""
        node = self.nodes[name]
        if patch["metadata"]["resourceVersion"] != node["metadata"].get("resourceVersion", ""):
            return False
        self.nodes[name] = _merged(_merged(node, patch), {"metadata": {"resourceVersion": str(next(self._versions))}})
        self.add(self.nodes[name])
        return True

    def publish(self):
        """One round. Returns the nodes that were written."""
        due = {one.node: one.spare for one in self.offers.changes(self.now) if one} if self.offers.is_on else {}
        due |= {} if self.offers.is_on else dict.fromkeys(self.offers.to_withdraw(), np.zeros(2))
        return {name for name, spare in due.items() if self.land(name, self.offers.patch(name, spare, self.now))}

    def offer_of(self, name):
        """In cores and GiB."""
        listed = self.nodes[name]["status"]["allocatable"]
        return (int(listed[CPU]) / 1000, round(int(listed[MEMORY]) / GIB, 1)) if CPU in listed else None

    def evictions(self, refusing=()):
        evicted = []
        for shortage in filter(None, self.reclaim.shortages(self.now)):
            candidates = [Candidate(one, self.sources[one.name], (0, 0)) for one in shortage.victims]
            for proposal in self.reclaim.evictions(shortage, candidates):
                name = proposal.candidate.pod.name
                self.cluster[Moves].observe(proposal.move, Seen.REFUSED if name in refusing else Seen.POD_LEAVING)
                evicted += [name] * (name not in refusing)
        return evicted


def _merged(old, patch):
    changed = {key: _merged(old.get(key, {}), one) if isinstance(one, dict) else one for key, one in patch.items()}
    return {key: value for key, value in (old | changed).items() if value is not None}

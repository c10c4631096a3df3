"""A cluster in memory with a clock that tests move by hand."""

from collections import Counter

import msgspec
import numpy as np

from extender.features.autoscaling.marks import NodeMarks
from extender.features.cache.datasets import Datasets
from extender.features.feature import handlers
from extender.features.ips.columns import NodeIps
from extender.features.ips.cooldowns import Cooldowns
from extender.features.load.sources.pod_usage import PodUsageRound
from extender.features.load.thresholds import NodeThresholds
from extender.features.registry import Config, new_cluster
from extender.kube import objects
from extender.kube.convert import convert
from extender.scheduling.placer import Placer
from extender.scheduling.status import STATUSES
from extender.state.nodes.columns import columns_of
from extender.state.pods.pods import reduce_pod
from extender.state.units.policy import as_bound
from extender.state.usage.readings import from_node_metrics, record
from extender.tools.manifests import manifests_in

START = 1_800_000_000.0


class World:
    def __init__(self, *manifests, shortlist=16, **config):
        """With a shortlist above the default, so that filter shows the order of the nodes."""
        self.now = START
        self.cluster = new_cluster(Config.model_validate(config | {"shortlist": shortlist}))
        self.placer = Placer(self.cluster)
        self.add(*manifests)

    def add(self, *manifests):
        pod_metrics = []
        for manifest in manifests_in(list(manifests), "test"):
            if manifest.kind == "NodeMetrics":
                record(self.cluster, [from_node_metrics(convert(manifest.body, objects.NodeMetrics), self.now)])
                self.cluster.usage.fade(self.now)
            elif manifest.kind == "PodMetrics":
                pod_metrics.append(convert(manifest.body, objects.PodMetrics))
            else:
                entered = [handler for handler in handlers(self.cluster) if manifest.enters_by(handler)]
                assert entered, manifest.kind
                for handler in entered:
                    handler.put(convert(manifest.body, handler.kind), self.now)
        if pod_metrics:
            self._survey(pod_metrics)

    def _survey(self, items):
        survey = PodUsageRound(self.cluster, self.now)
        for pod in self.cluster.pods.values():
            survey.expect(pod)
        for item in items:
            survey.record(item)
        survey.finish()

    def terminate(self, name):
        self.cluster.set_pod(msgspec.structs.replace(self.cluster.pods[f"default/{name}"], terminating=True), self.now)

    def tables(self):
        """Everything that is kept by node row."""
        cluster = self.cluster
        of_features = (cluster[kind] for kind in (Cooldowns, NodeIps, NodeMarks, NodeThresholds, Datasets))
        return cluster.nodes, cluster.usage, cluster.reservations.held, *of_features

    def fingerprint(self):
        cluster = self.cluster
        columns = [column.tobytes() for table in self.tables() for column in columns_of(table)]
        tallies = [repr(policy._tallies) for policy in cluster.policies.valid.values()]
        spread = {
            key: {one: sorted(rows) for one, rows in of.items()} for key, of in cluster.pod_index.replicas.items()
        }
        return columns, tallies, list(cluster.reservations.open.values()), spread

    def delete(self, name):
        self.cluster.remove_pod(f"default/{name}", self.now)

    def wait(self, seconds):
        self.now += seconds
        self.cluster.advance(self.now)

    def record(self, pod):
        return reduce_pod(convert(pod, objects.Pod), created_default=self.now, to_place=True)

    def offer(self, names):
        names = self.cluster.nodes.existing() if names is None else list(names)
        return names, np.array([self.cluster.nodes.row_of.get(name, 0) for name in names], np.int64)

    def decide(self, pod, names=None):
        return self.placer.consider(self.record(pod), self.offer(names)[1], self.now)

    def passing(self, pod, names=None):
        """What filter would answer, best first, without a reservation."""
        return [self.offer(names)[0][pick] for pick in self.decide(pod, names).shortlist()]

    def best(self, pod, names=None):
        return self.passing(pod, names)[0]

    def points(self, pod, share):
        """One share of the sum, by node."""
        ranking = self.decide(pod).ranking
        return {
            self.cluster.nodes.names[row]: -cost for row, cost in zip(ranking.rows, ranking.shares[share], strict=True)
        }

    def allowed(self, pod, names=None):
        """The nodes that pass, on the shortlist or not."""
        return {name for name, status in self.statuses(pod, names).items() if status is None}

    def statuses(self, pod, names=None):
        codes = self.decide(pod, names).choice.statuses
        return dict(zip(self.offer(names)[0], map(STATUSES.get, codes), strict=True))

    def filter(self, pod, names=None):
        return [self.offer(names)[0][pick] for pick in self.placer.commit(self.decide(pod, names))]

    def scores(self, pod, names=None):
        names, rows = self.offer(names)
        return dict(zip(names, self.placer.score(self.record(pod), rows, self.now).tolist(), strict=True))

    def bind(self, pod, node):
        record = self.record(pod)
        reservation = self.placer.reserve(record, node, self.now)
        self.cluster.set_pod(as_bound(record, node, reservation.unit, self.now), self.now)

    def place(self, pod, names=None):
        """Filter, then bind to the best node. None if the pod is refused."""
        node = next(iter(self.filter(pod, names)), None)
        if node:
            self.bind(pod, node)
        return node

    def place_all(self, pods, names=None):
        return Counter(self.place(pod, names) for pod in pods)

    def victims(self, pod, victims, violations=None):
        """By node, as preempt would answer."""
        offer = {node: [f"default/{name}" for name in on_node] for node, on_node in victims.items()}
        kept = self.placer.preemption.candidates(self.record(pod), offer, self.now, violations)
        return {node: [uid.removeprefix("default/") for uid in uids] for node, uids in kept.items()}

    def preempt(self, pod, victims, violations=None):
        return list(self.victims(pod, victims, violations))

"""Cache locality: put a pod near the Fluid workers that hold its data."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from extender.cluster.datasets import FUSE_PREFIX, WORKER_PREFIX, Dataset
from extender.cluster.nodes import Nodes
from extender.cluster.pods import Pod
from extender.cluster.state import Cluster
from extender.jit import Bytes, Floats, Ints, Mask
from extender.placement.case import Case
from extender.placement.verdict import Verdict

NODE_TIER = "fluid.io/node"
FUSE_TIER = "fluid.io/fuse"
OPT_OUT_LABEL = "fluid.io/enable-injection"


class Needs(NamedTuple):
    """What a pod's volumes ask of the cache."""

    datasets: list[Dataset]
    required: list[Dataset]
    unseen_claims: list[str]  # marked required, but not in the cache yet
    avoids_caches: bool


def needs_of(cluster: Cluster, pod: Pod) -> Needs:
    if pod.labels.get(OPT_OUT_LABEL) == "false":
        return Needs([], [], [], avoids_caches=False)
    datasets, required, unseen = {}, {}, []
    for claim in pod.spec.claim_names:
        names = claim, cluster.datasets.name_behind(pod.namespace, claim)
        is_required = any(pod.labels.get(f"fluid.io/dataset.{name}.sched") == "required" for name in names)
        if dataset := cluster.datasets.behind(pod.namespace, claim):
            datasets[dataset.key] = dataset
            if is_required:
                required[dataset.key] = dataset
        elif is_required and f"{pod.namespace}/{claim}" not in cluster.datasets.claims:
            unseen.append(claim)
    avoids_caches = cluster.config.cache.avoid_cache_nodes and not datasets
    return Needs(list(datasets.values()), list(required.values()), unseen, avoids_caches)


def label_of(dataset: Dataset, tier: str) -> str | None:
    """The node label that makes up a tier, unless the tier is a topology key."""
    prefix = {NODE_TIER: WORKER_PREFIX, FUSE_TIER: FUSE_PREFIX}.get(tier)
    return prefix and prefix + dataset.suffix


def tier_nodes(nodes: Nodes, dataset: Dataset, tier: str) -> Mask:
    if label := label_of(dataset, tier):
        return nodes.labels.having(label)
    workers = nodes.labels.having(WORKER_PREFIX + dataset.suffix)
    if workers.any() or dataset.affinity is None:
        return nodes.labels.sharing(tier, workers)
    # No workers yet: they will go where the Dataset's affinity allows.
    mask = nodes.labels.sharing(tier, nodes.selected_by(dataset.affinity))
    for term in dataset.affinity.node_selector_terms:
        for requirement in term.match_expressions:
            if requirement.key == tier and requirement.operator == "In":
                mask |= nodes.labels.meeting(requirement)
    return mask


def _allowed(cluster: Cluster, dataset: Dataset) -> Mask:
    def build() -> Mask:
        tiers = [tier_nodes(cluster.nodes, dataset, tier) for tier in cluster.config.cache.required]
        return np.asarray(np.any(tiers, axis=0))

    return cluster.nodes.labels.memo(("required", dataset), build)


def _points(cluster: Cluster, dataset: Dataset) -> Floats:
    def build() -> Floats:
        points = np.zeros(cluster.nodes.capacity)
        for tier in cluster.config.cache.preferred:
            points += tier.weight * tier_nodes(cluster.nodes, dataset, tier.name)
        return points

    return cluster.nodes.labels.memo(("preferred", dataset), build)


def judge(case: Case, needs: Needs, verdicts: Bytes) -> None:
    if not case.cluster.config.cache.required:
        return
    refusal = np.uint8(Verdict.NO_CACHE)
    if needs.unseen_claims:
        np.maximum(verdicts, refusal, out=verdicts)
    for dataset in needs.required:
        np.maximum(verdicts, ~_allowed(case.cluster, dataset)[case.rows] * refusal, out=verdicts)


def points(cluster: Cluster, needs: Needs, rows: Ints) -> Floats:
    """The weights of every tier that a node is in, summed over the pod's datasets."""
    each = [_points(cluster, dataset).take(rows) for dataset in needs.datasets]
    return reduce(np.add, each) if each else np.zeros(len(rows))


def handicap(cluster: Cluster, needs: Needs, rows: Ints) -> Floats:
    """How much busier a cache node looks to a pod that has no use for it."""
    if not needs.avoids_caches:
        return np.zeros(len(rows))
    return cluster.nodes.holds_cache.take(rows) * np.float64(cluster.config.cache.avoid_margin / 100)

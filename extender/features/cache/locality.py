"""Cache locality: which Fluid datasets a pod reads, and how near each node is to their workers."""

from typing import NamedTuple

import numpy as np

from extender.base.jit import Floats, Mask
from extender.features.cache.config import CacheConfig
from extender.features.cache.datasets import FUSE_PREFIX, WORKER_PREFIX, Dataset, Datasets
from extender.kube.objects import Requirement
from extender.state import Cluster, Nodes, Pod, UsageConfig

NODE_TIER = "fluid.io/node"
FUSE_TIER = "fluid.io/fuse"
OPT_OUT_LABEL = "fluid.io/enable-injection"


class Needs(NamedTuple):
    """What a pod's volumes ask of the cache."""

    datasets: tuple[Dataset, ...] = ()
    required: tuple[Dataset, ...] = ()
    unseen_pvcs: tuple[str, ...] = ()  # marked required, but not in the cache yet
    avoids_caches: bool = False


_NO_NEEDS = {avoids: Needs(avoids_caches=avoids) for avoids in (False, True)}


def needs_of(cluster: Cluster, pod: Pod) -> Needs:
    if pod.labels.get(OPT_OUT_LABEL) == "false":
        return _NO_NEEDS[False]
    if not (pvcs := pod.spec.pvc_names):
        return _NO_NEEDS[cluster.config[CacheConfig].avoid_cache_nodes]
    datasets, required, unseen = {}, {}, []
    for pvc in pvcs:
        names = pvc, cluster[Datasets].name_behind(pod.namespace, pvc)
        is_required = any(pod.labels.get(f"fluid.io/dataset.{name}.sched") == "required" for name in names)
        if dataset := cluster[Datasets].behind(pod.namespace, pvc):
            datasets[dataset.key] = dataset
            if is_required:
                required[dataset.key] = dataset
        elif is_required and f"{pod.namespace}/{pvc}" not in cluster[Datasets].pvcs:
            unseen.append(pvc)
    avoids_caches = cluster.config[CacheConfig].avoid_cache_nodes and not datasets
    return Needs(tuple(datasets.values()), tuple(required.values()), tuple(unseen), avoids_caches)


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


def requirement_of(nodes: Nodes, dataset: Dataset, tier: str) -> Requirement | None:
    """The tier as node affinity. None while there is no value to name."""
    if label := label_of(dataset, tier):
        return Requirement(label, "In", ("true",))
    value_on = nodes.labels.values.get(tier, {})
    values = {value_on[row] for row in np.flatnonzero(tier_nodes(nodes, dataset, tier)).tolist()}
    return Requirement(tier, "In", tuple(sorted(values))) if values else None


def points(cluster: Cluster, datasets: tuple[Dataset, ...]) -> Floats:
    """By row, the weights of every tier that a node is in, summed over the datasets."""

    def build() -> Floats:
        points = np.zeros(cluster.nodes.capacity)
        for dataset in datasets:
            for tier in cluster.config[CacheConfig].preferred:
                points += tier.weight * tier_nodes(cluster.nodes, dataset, tier.name)
        return points

    return cluster.nodes.labels.memo(("preferred", datasets), build)


def costs(cluster: Cluster, needs: Needs) -> Floats:
    """By row, in points. A cache node looks busier to a pod that has no use for it."""

    def build() -> Floats:
        margin = cluster.config[UsageConfig].rank_weight * cluster.config[CacheConfig].avoid_margin / 100
        return margin * needs.avoids_caches * cluster[Datasets].holds_cache - points(cluster, needs.datasets)

    return cluster.nodes.labels.memo(("costs", needs.avoids_caches, needs.datasets), build)

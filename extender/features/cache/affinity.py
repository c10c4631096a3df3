"""The cache rule as node affinity, for pods that another scheduler will place."""

import msgspec

from extender.features.cache import locality
from extender.features.cache.config import CacheConfig
from extender.features.cache.datasets import Dataset
from extender.kube.objects import NodeAffinity, NodeSelectorTerm, PreferredNodes, Requirement
from extender.scheduling.unit_affinity import also_requiring
from extender.state import Cluster, Pod


def with_cache_affinity(cluster: Cluster, needs: locality.Needs, own: NodeAffinity) -> NodeAffinity:
    """Doing it twice changes nothing more."""

    def requirement(dataset: Dataset, tier: str) -> Requirement | None:
        return locality.requirement_of(cluster.nodes, dataset, tier)

    config, required = cluster.config[CacheConfig], own.required
    wishes: list[tuple[float, Requirement | None]] = []
    for dataset in needs.datasets:
        if dataset in needs.required and config.required:
            found = [requirement(dataset, tier) for tier in config.required]
            # With no zone to name yet, the pod still has to wait for a worker.
            alternatives = found if any(found) else [requirement(dataset, locality.NODE_TIER)]
            required = also_requiring(required, [(one,) for one in alternatives if one])
        else:
            wishes += [(tier.weight, requirement(dataset, tier.name)) for tier in config.preferred]
    if needs.avoids_caches:
        wishes.append((100, Requirement("fluid.io/dataset-num", "DoesNotExist")))
    scale = 100 / max([100, *(weight for weight, _ in wishes)])  # Kubernetes takes weights from 1 to 100
    scaled = ((max(round(weight * scale), 1), one) for weight, one in wishes if one and weight)
    terms = (PreferredNodes(weight, NodeSelectorTerm((one,))) for weight, one in scaled)
    added = tuple(term for term in terms if term not in own.preferred)
    return msgspec.structs.replace(own, required=required, preferred=own.preferred + added)


def wants_fluid_affinity(pod: Pod) -> bool:
    def says(prefix: str) -> bool:
        return pod.labels.get(f"{prefix}.fluid.io/inject") == "true"

    return says("fuse.serverful") and not says("serverless") and not says("done.sidecar")

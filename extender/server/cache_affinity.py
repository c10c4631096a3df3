"""The cache rule as node affinity, for pods that another scheduler will place."""

import copy
from itertools import product
from typing import Any

import numpy as np

from extender.cluster.datasets import Dataset
from extender.cluster.state import Cluster
from extender.placement import locality

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Json = dict[str, Any]


def _expression(cluster: Cluster, dataset: Dataset, tier: str) -> Json | None:
    if label := locality.label_of(dataset, tier):
        return {"key": label, "operator": "In", "values": ["true"]}
    value_on = cluster.nodes.labels.values.get(tier, {})
    values = {value_on[row] for row in np.flatnonzero(locality.tier_nodes(cluster.nodes, dataset, tier)).tolist()}
    return {"key": tier, "operator": "In", "values": sorted(values)} if values else None


def _also_requiring(terms: list[Json], alternatives: list[Json]) -> list[Json]:
    """Terms are ORed, so appending one would loosen the pod's own. Each term gains the demand instead."""
    if terms and all(any(one in (term.get("matchExpressions") or ()) for one in alternatives) for term in terms):
        return terms
    own = [term for term in terms if term.get("matchExpressions") or term.get("matchFields")] if terms else [{}]
    return [
        term | {"matchExpressions": [*(term.get("matchExpressions") or ()), alternative]}
        for term, alternative in product(own, alternatives)
    ] or terms


def with_cache_affinity(cluster: Cluster, needs: locality.Needs, original: Json) -> Json:
    """The pod's `affinity` with our terms added. Doing it twice changes nothing more."""
    config = cluster.config.cache
    node_affinity = copy.deepcopy(original.get("nodeAffinity") or {})
    wishes: list[tuple[float, Json | None]] = []
    for dataset in needs.datasets:
        if dataset in needs.required and config.required:
            alternatives = [one for tier in config.required if (one := _expression(cluster, dataset, tier))]
            # With no zone to name yet, the pod still has to wait for a worker.
            alternatives = alternatives or [_expression(cluster, dataset, locality.NODE_TIER) or {}]
            terms = (node_affinity.get(_REQUIRED) or {}).get("nodeSelectorTerms") or []
            node_affinity[_REQUIRED] = {"nodeSelectorTerms": _also_requiring(terms, alternatives)}
        else:
            wishes += [(tier.weight, _expression(cluster, dataset, tier.name)) for tier in config.preferred]
    if needs.avoids_caches:
        wishes.append((100, {"key": "fluid.io/dataset-num", "operator": "DoesNotExist"}))
    scale = 100 / max([100, *(weight for weight, _ in wishes)])  # Kubernetes takes weights from 1 to 100
    own_wishes = node_affinity.get(_PREFERRED) or []
    terms = [
        {"weight": max(round(weight * scale), 1), "preference": {"matchExpressions": [expression]}}
        for weight, expression in wishes
        if expression and weight
    ]
    if added := [term for term in terms if term not in own_wishes]:
        node_affinity[_PREFERRED] = own_wishes + added
    return original | {"nodeAffinity": node_affinity} if node_affinity else original

"""A scenario's short forms, spelled out as the manifests that they stand for."""

from collections.abc import Iterator
from typing import Any

import msgspec

from extender.features.cache.datasets import WORKER_PREFIX
from extender.features.prices.prices import PRICE_ANNOTATION
from extender.features.registry import Config
from extender.kube.resources import POLICIES
from extender.state import VIRTUAL_TAINT, ZONE_LABEL
from extender.tools.manifests import Manifest
from extender.tools.simulate.scenario.scenario import Dataset, Pool, Workload

POOL_LABEL = "pool"


def nodes_of(pool: Pool, origin: str, config: Config, *, is_priced: bool = False) -> Iterator[Manifest]:
    size = {"cpu": pool.cpu, "memory": pool.memory, "pods": str(pool.max_pods)} | pool.extra
    annotations = {} if pool.ips is None else {config.ip.capacity_annotation: str(pool.ips)}
    annotations |= {PRICE_ANNOTATION: str(pool.price)} if is_priced else {}
    usual = [msgspec.to_builtins(VIRTUAL_TAINT)] * pool.virtual
    taints = usual if pool.taints is None else [taint.model_dump() for taint in pool.taints]
    for index, name in enumerate(pool.node_names):
        labels = {POOL_LABEL: pool.name, "kubernetes.io/hostname": name}
        labels |= {ZONE_LABEL: pool.zone[index % len(pool.zone)]} if pool.zone else {}
        labels |= {"topology.kubernetes.io/region": pool.region} if pool.region else {}
        labels |= config.policy.virtual_node_selector if pool.virtual else {}
        body = {
            "metadata": {"name": name, "labels": labels | pool.labels, "annotations": annotations},
            "spec": {"taints": taints},
            "status": {"allocatable": size},
        }
        yield Manifest(origin, "Node", body)


def worker_label(dataset: Dataset) -> dict[str, str]:
    return {f"{WORKER_PREFIX}{dataset.namespace}-{dataset.name}": "true"}


def pvc_of(dataset: Dataset, origin: str) -> Manifest:
    metadata = {"name": dataset.name, "namespace": dataset.namespace, "labels": worker_label(dataset)}
    return Manifest(origin, "PersistentVolumeClaim", {"metadata": metadata})


def policy_of(written: dict[str, Any], origin: str) -> Manifest:
    if "metadata" in written:
        return Manifest(origin, str(written.get("kind", POLICIES.kind)), written)
    spec = dict(written)
    metadata = {"name": spec.pop("name", None), "namespace": spec.pop("namespace", None)}
    return Manifest(origin, POLICIES.kind, {"metadata": metadata, "spec": spec})


def workload_of(workload: Workload, origin: str) -> Manifest:
    if workload.manifest:
        return Manifest(origin, str(workload.manifest.get("kind", "")), workload.manifest)
    spec = {
        "containers": [{"resources": {"requests": workload.requests, "limits": workload.limits}}],
        "volumes": [{"persistentVolumeClaim": {"claimName": name}} for name in workload.datasets],
        "nodeSelector": workload.node_selector,
        "tolerations": [toleration.model_dump() for toleration in workload.tolerations],
    }
    template = {"metadata": {"labels": {"app": workload.name} | workload.labels}, "spec": spec}
    metadata = {"name": workload.name, "namespace": workload.namespace}
    body = {"metadata": metadata, "spec": {"replicas": workload.replicas, "template": template}}
    return Manifest(origin, workload.kind, body)

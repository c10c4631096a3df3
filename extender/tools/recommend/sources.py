"""The pods, HPAs and Recommendations as manifests, from a live cluster or from files."""

import asyncio
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from extender.features.load.config import LoadConfig
from extender.features.prices.opencost import OpenCostPoller
from extender.features.recommend.config import RecommendConfig
from extender.features.recommend.objects import HPAS, RECOMMENDATIONS, WORKLOADS, Hpa, Recommendation
from extender.features.recommend.past import read_past
from extender.features.recommend.reading import readable, scaled_by
from extender.features.registry import Config, new_cluster
from extender.kube import objects
from extender.kube.client import Client, connect, ignoring
from extender.kube.resources import NODES, PODS
from extender.runtime.prometheus import prometheus_at
from extender.state import Cluster, Workload, reduce_pod
from extender.tools.manifests import Manifest, in_currency_of, load_objects, manifest_of, manifests_in, read_manifests

_AT_ONCE = 4


async def _from_the_past(cluster: Cluster, workloads: list[Workload], hpas: list[Hpa]) -> list[Recommendation]:
    scaled, found, now = scaled_by(hpas), list[Recommendation](), time.time()
    async with prometheus_at(cluster.config[LoadConfig].prometheus) as prometheus:
        for start in range(0, len(workloads), _AT_ONCE):
            asked = (
                read_past(prometheus, one, len(cluster.replicas[one]), now) for one in workloads[start:][:_AT_ONCE]
            )
            for past in await asyncio.gather(*asked):
                for pod in cluster.replicas[past.workload]:
                    past.note_oom_kills(pod)
                found.append(
                    past.recommendation(cluster.config[RecommendConfig].min_history, scaled.get(past.workload, ()))
                )
    return found


async def recommendations_of(client: Client, cluster: Cluster, namespaces: Collection[str]) -> list[dict[str, Any]]:
    """With the HPAs. A Prometheus is asked about the workloads with no target. Raises ApiError and PrometheusError."""
    stored, hpas = dict[Workload, Recommendation](), list[Hpa]()
    for namespace in namespaces or [""]:
        hpas += [one async for one in readable(client, HPAS.at(namespace), Hpa)]
        with ignoring(404):
            stored |= {
                one.workload: one async for one in readable(client, RECOMMENDATIONS.at(namespace), Recommendation)
            }
    if cluster.config[LoadConfig].prometheus.url:
        with_targets = {workload for workload, one in stored.items() if one.containers}
        lacking = sorted(one for one in cluster.replicas.keys() - with_targets if one.kind in WORKLOADS)
        stored |= {one.workload: one for one in await _from_the_past(cluster, lacking, hpas)}
    for one in (*hpas, *stored.values()):
        one.metadata = objects.Metadata(one.metadata.name, one.namespace)
    return [*(manifest_of(HPAS, one) for one in hpas), *(manifest_of(RECOMMENDATIONS, one) for one in stored.values())]


async def read_live(
    cluster: Cluster, kubeconfig: Path | None, context: str | None, namespaces: Collection[str]
) -> list[Manifest]:
    """The nodes and their prices go into the cluster. Of a workload, only its template is read."""
    found: list[dict[str, Any]] = []
    async with connect(kubeconfig, context) as client:
        async for node in readable(client, NODES.at(), objects.Node):
            cluster.set_node(node, time.time())
        if cluster.config[LoadConfig].prometheus.url:
            await OpenCostPoller(cluster).poll()
        for namespace in namespaces or [""]:
            async for pod in readable(client, PODS.at(namespace), objects.Pod):
                cluster.set_pod(reduce_pod(pod), time.time())
                found.append(manifest_of(PODS, pod))
            for resource in WORKLOADS.values():
                templated = readable(client, resource.at(namespace), objects.DaemonSet)
                found += [manifest_of(resource, one) async for one in templated]
        found += await recommendations_of(client, cluster, namespaces)
    return list(manifests_in(found, client.cluster_name))


def read_files(config: Config, files: list[Path]) -> tuple[Cluster, list[Manifest]]:
    manifests = read_manifests(files)
    cluster = new_cluster(in_currency_of(manifests, config))
    load_objects(cluster, [one for one in manifests if one.is_a(NODES)], time.time())
    return cluster, manifests

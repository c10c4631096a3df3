"""The pods, HPAs and Recommendations as manifests, from a live cluster or from files."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from extender.features.load.config import LoadConfig
from extender.features.prices.opencost import OpenCostPoller
from extender.features.recommend.config import RecommendConfig
from extender.features.recommend.history import DAY
from extender.features.recommend.objects import (
    HPAS,
    RECOMMENDATIONS,
    WORKLOADS,
    Hpa,
    Recommendation,
    RecommendationStatus,
)
from extender.features.recommend.past import read_past
from extender.features.recommend.reading import readable, scaled_by
from extender.features.recommend.recommendation import HISTORY_ANNOTATION, PROVIDED, Profiled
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
                read_past(prometheus, Profiled(one), len(cluster.replicas[one]), now)
                for one in workloads[start:][:_AT_ONCE]
            )
            for past in await asyncio.gather(*asked):
                for pod in cluster.replicas[past.workload]:
                    past.note_oom_kills(pod)
                found.append(
                    past.recommendation(cluster.config[RecommendConfig].min_history, scaled.get(past.workload, ()))
                )
    return found


def _if_current(one: Recommendation) -> Recommendation:
    """Ours outlast an uninstall."""
    with suppress(ValueError, RecursionError):  # another program's
        (stored := Profiled(one.workload)).restore(one.metadata.annotations.get(HISTORY_ANNOTATION, ""))
        if 0 < stored.measured_at < time.time() - DAY:
            said = f"It was last measured at {objects.timestamp(stored.measured_at)}"
            one.status = RecommendationStatus(conditions=(objects.Condition(PROVIDED, "False", "Outdated", said),))
    return one


class Sizing:
    """What is known of the right requests, source by source. Each read raises ApiError or PrometheusError."""

    def __init__(self, client: Client, cluster: Cluster, namespaces: Collection[str] = ()) -> None:
        self._client, self._cluster, self._namespaces = client, cluster, namespaces or [""]
        self._hpas: list[Hpa] = []
        self._recommendations: dict[Workload, Recommendation] = {}

    async def read_hpas(self) -> None:
        for namespace in self._namespaces:
            self._hpas += [one async for one in readable(self._client, HPAS.at(namespace), Hpa)]

    async def read_recommendations(self) -> None:
        for namespace in self._namespaces:
            with ignoring(404):
                found = readable(self._client, RECOMMENDATIONS.at(namespace), Recommendation)
                self._recommendations |= {one.workload: _if_current(one) async for one in found}

    async def read_prometheus(self) -> None:
        """For the workloads that have no target yet."""
        if self._cluster.config[LoadConfig].prometheus.url:
            known = {workload for workload, one in self._recommendations.items() if one.containers}
            lacking = sorted(one for one in self._cluster.replicas.keys() - known if one.kind in WORKLOADS)
            found = await _from_the_past(self._cluster, lacking, self._hpas)
            self._recommendations |= {one.workload: one for one in found}

    def manifests(self) -> Iterator[dict[str, Any]]:
        for resource, items in ((HPAS, self._hpas), (RECOMMENDATIONS, self._recommendations.values())):
            for one in items:
                one.metadata = objects.Metadata(one.metadata.name, one.namespace)
                yield manifest_of(resource, one)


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
        for resource in WORKLOADS.values():  # in all namespaces, as a patch must not match a namesake
            found += [manifest_of(resource, one) async for one in readable(client, resource.at(), objects.DaemonSet)]
        sizing = Sizing(client, cluster, namespaces)
        for read in (sizing.read_hpas, sizing.read_recommendations, sizing.read_prometheus):
            await read()
        found += sizing.manifests()
    return list(manifests_in(found, client.cluster_name))


def read_files(config: Config, files: list[Path]) -> tuple[Cluster, list[Manifest]]:
    manifests = read_manifests(files)
    cluster = new_cluster(in_currency_of(manifests, config))
    load_objects(cluster, [one for one in manifests if one.is_a(NODES)], time.time())
    return cluster, manifests

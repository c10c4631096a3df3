"""What the caches leave out about a bound pod, its spec, volumes and usage, fetched when it may be moved."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from extender.kube import objects
from extender.kube.client import Client, decode, ignoring
from extender.kube.deployments import Deployment
from extender.kube.objects import Json
from extender.kube.resources import DEPLOYMENTS, POD_METRICS, PODS, VOLUMES
from extender.moves.candidate import Candidate
from extender.runtime.pacing import in_slices
from extender.state import Cluster, Load, Pod, Workload, load_of_pod
from extender.state.pods.pods import REVISION_LABEL
from extender.state.volumes.pvcs import Pvcs


class _Author(objects.Struct):
    manager: str = ""
    fields_v1: dict[str, dict[str, Any]] = {}


class _Authors(objects.Struct):
    managed_fields: tuple[_Author, ...] = ()
    owner_references: list[Json] = []


class _Authored(objects.Struct):
    metadata: _Authors


def owners_in(raw: msgspec.Raw) -> list[Json]:
    return decode(raw, _Authored).metadata.owner_references


async def deployment_of(client: Client, workload: Workload) -> Deployment | None:
    """None if it is gone. Raises ApiError."""
    with ignoring(404):
        return await client.get(DEPLOYMENTS.at(workload.namespace, workload.name), Deployment)
    return None


class PodDetails:
    """Keeps what it fetched, so make one for each round."""

    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._client = client
        self._pvcs = cluster.pvcs
        self._fresh_after = cluster.usage.fresh_after(time.time())
        self._deployments: dict[Workload, Deployment | None] = {}
        self._usage: dict[tuple[str, str], dict[str, tuple[float, Load]]] = {}

    async def candidate(self, pod: Pod, load: Load) -> Candidate | None:
        """None if it is gone, or if its template names the node, so that a replacement would land there too."""
        raw = None
        with ignoring(404):
            raw = await self._client.get(PODS.at(pod.namespace, pod.name), msgspec.Raw)
        if raw is None:
            return None
        source = decode(raw, objects.Pod)
        is_pinned = any(
            author.manager == "kube-controller-manager" and "f:nodeName" in author.fields_v1.get("f:spec", ())
            for author in decode(raw, _Authored).metadata.managed_fields
        )
        if source.uid != pod.uid or is_pinned:
            return None
        volumes = await volumes_behind(self._client, self._pvcs, pod.namespace, source.spec.pvc_names)
        return Candidate(pod, source, load, volumes, owners=owners_in(raw))

    async def with_deployment(self, candidate: Candidate) -> Candidate:
        workload = candidate.pod.workload
        if workload is None or workload.kind != "Deployment":
            return candidate
        if workload not in self._deployments:
            self._deployments[workload] = None
            with ignoring(403):
                self._deployments[workload] = await deployment_of(self._client, workload)
        return candidate._replace(deployment=self._deployments[workload])

    async def usage(self, pod: Pod) -> Load | None:
        """Asked for by label, which brings the pod's siblings too but never a whole large namespace."""
        revision = pod.labels.get(REVISION_LABEL)
        labels = {REVISION_LABEL: revision} if revision else pod.labels
        key = pod.namespace, ",".join(f"{name}={value}" for name, value in labels.items())
        if key not in self._usage:
            self._usage[key] = await self._list_usage(*key)
        read_at, load = self._usage[key].get(pod.name, (0.0, None))
        # Readings carry no UID, so an older one may be of another pod with this name.
        return load if read_at > self._fresh_after and read_at >= pod.created else None

    async def _list_usage(self, namespace: str, selector: str) -> dict[str, tuple[float, Load]]:
        found = {}
        async for raw in in_slices(await self._client.items(POD_METRICS.at(namespace), labelSelector=selector)):
            with suppress(ValueError):  # a pod whose usage cannot be read stays where it is
                item = msgspec.json.decode(raw, type=objects.PodMetrics)
                if item.containers:
                    found[item.metadata.name] = objects.epoch(item.timestamp), load_of_pod(item)
        return found


async def volumes_behind(
    client: Client, known: Pvcs, namespace: str, pvcs: Iterable[str]
) -> dict[str, objects.PersistentVolume]:
    """By the name of the PVC. One that is unbound, or whose volume we may not read, is left out. Raises ApiError."""
    found = {}
    for pvc in pvcs:
        if name := known.volume_names.get(f"{namespace}/{pvc}"):
            with ignoring(403, 404):
                found[pvc] = await client.get(VOLUMES.at(name=name), objects.PersistentVolume)
    return found

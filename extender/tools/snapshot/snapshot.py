"""A live cluster as manifests, cut down to the fields that we use."""

import hashlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.signs import FINDING, Finding
from extender.features.cache.datasets import REFERENCE_SCHEME
from extender.features.feature import handlers
from extender.features.ips.events import NO_IP_ANNOTATION
from extender.features.ips.handlers import failure_reports_handler
from extender.features.ips.limits import IpLimits
from extender.features.load.sources.node_usage import LoadPoller
from extender.features.load.thresholds import THRESHOLDS_ANNOTATION
from extender.features.prices.opencost import OpenCostPoller
from extender.features.prices.prices import Prices
from extender.features.recommend.reading import readable
from extender.features.registry import Config, new_cluster
from extender.kube import objects
from extender.kube.client import ApiError, Client, connect
from extender.kube.deployments import Deployment
from extender.kube.quantity import Quantity
from extender.kube.resources import DEPLOYMENTS, NODE_METRICS, POD_METRICS, SERVICES, VOLUMES
from extender.moves.opt_outs import OPT_OUT_KEYS
from extender.runtime.handler import EventHandler
from extender.runtime.prometheus import PrometheusError
from extender.state import Cluster, Workload, load_of_pod
from extender.state.budgets import Budget
from extender.state.nodes import nodes, spot
from extender.state.pods import pods
from extender.tools.manifests import manifest_of
from extender.tools.origin import NO_SURGE, ORIGIN, Origin
from extender.tools.recommend.sources import Sizing

log = logging.getLogger(__name__)

_HAS_SANDBOX = "PodReadyToStartContainers"
_ANNOTATIONS = {
    THRESHOLDS_ANNOTATION,
    nodes.RAW_ALLOCATABLE_ANNOTATION,
    nodes.OUT_OF_STOCK_ANNOTATION,
    pods.POD_ENI,
    pods.STAND_IN,
    pods.UNIT_AFFINITY,
    *pods.UnitAnnotations(None, None, None).as_annotations(),
    *OPT_OUT_KEYS,
}


def _digest(image: str) -> str:
    """A registry's name may be private, and the scores need only know which images are the same."""
    return f"image:{hashlib.sha256(image.encode()).hexdigest()[:16]}"


def _veil_images(item: objects.Object) -> None:
    item = item.spec.template if isinstance(item, objects.DaemonSet) else item
    if isinstance(item, objects.Pod):
        containers = (*item.spec.init_containers, *(item.spec.containers or ()))
        for container, image in zip(containers, item.spec.images, strict=True):
            container.image = _digest(image)
    elif isinstance(item, objects.Node):
        for listed in item.status.images:
            listed.names = tuple(map(_digest, listed.names or ()))


def _trimmed(item: objects.Object, annotations: Collection[str], conditions: Collection[str]) -> objects.Object:
    """Decoding has already dropped every field that our objects lack. These can still hold anything."""
    _veil_images(item)
    metadata = item.metadata
    metadata.resource_version, metadata.generation = "", 0
    metadata.annotations = {key: value for key, value in metadata.annotations.items() if key in annotations}
    if isinstance(item, objects.Node | objects.Pod):
        item.status.conditions = tuple(one for one in item.status.conditions if one.type in conditions)
        for condition in item.status.conditions:
            condition.message = condition.message if condition.type == "PodScheduled" else ""
        if isinstance(item, objects.Pod):
            item.status.pod_ip = ""
        else:
            item.status.addresses = ()
    elif isinstance(item, objects.Dataset):  # a storage URL may carry credentials
        item.spec.mounts = tuple(one for one in item.spec.mounts if one.mount_point.startswith(REFERENCE_SCHEME))
    elif isinstance(item, Budget):
        item.status.disrupted_pods = {}
    elif isinstance(item, objects.ResourcePolicy):
        status = item.status if isinstance(item.status, dict) else {}
        kept = {key: status[key] for key in ("lastValidSpec", "observedGeneration") if key in status}
        item.status = kept if "lastValidSpec" in kept else None
    return item


async def _listed(client: Client, cluster: Cluster, handler: EventHandler[Any]) -> list[msgspec.Raw]:
    """Raises ApiError for a kind without which the service would have pods wait, as a file cannot say that."""
    items, refusal = [], None
    try:
        items = await client.items(handler.address)
    except ApiError as error:
        refusal = None if error.status == 404 and handler.resource.optional else error
    if handler.optional:
        handler.optional.set_readable(refusal is None)
    if refusal:
        is_excused = handler.optional and handler.optional.is_probe and refusal.status == 403
        is_waited_for = handler.resource in cluster.unread - {SERVICES}
        if not handler.optional or (is_waited_for and not is_excused):
            raise refusal
        log.log(logging.INFO if is_excused else logging.WARNING, "%s, so %s", refusal, handler.optional.loss)
    return items


def _lacks_ip(item: objects.Object) -> bool:
    if not (isinstance(item, objects.Pod) and item.spec.node_name):
        return False
    return not (item.status.pod_ip or objects.condition(item.status.conditions, _HAS_SANDBOX).holds)


async def _pod_usage(client: Client, cluster: Cluster) -> list[dict[str, Any]]:
    """Expired readings are left out, as a file's count as fresh, and so are those of an earlier pod of that name."""
    created, found = {pod.key: pod.created for pod in cluster.pods.values() if pod.node}, []
    now = time.time()
    try:
        async for listed in client.stream(POD_METRICS.at()):
            with suppress(ValueError):  # or the snapshot would not open
                item = msgspec.convert(listed, objects.PodMetrics)
                load_of_pod(item)
                read_at = objects.epoch(item.timestamp, now)
                if read_at >= created.get(item.key, math.inf) and read_at > cluster.usage.fresh_after(now):
                    item.metadata = objects.Metadata(item.metadata.name, item.namespace)
                    found.append(manifest_of(POD_METRICS, item))
    except ApiError as error:
        if error.status != 404:
            log.warning("the pods' usage is left out: %s", error)
        return []
    return found


def _keep_images(status: dict[str, Any], in_use: set[str]) -> None:
    """All of them would be most of the file."""
    listed = (
        one | {"names": [name for name in one.get("names", ()) if name in in_use]} for one in status.pop("images", ())
    )
    if kept := [one for one in listed if one["names"]]:
        status["images"] = kept


async def _unable_to_surge(client: Client) -> set[Workload]:
    try:
        found = readable(client, DEPLOYMENTS.at(), Deployment)
        return {Workload(one.namespace, "Deployment", one.metadata.name) async for one in found if not one.max_surge}
    except ApiError as error:
        log.warning("every Deployment is taken to allow a surge: %s", error)
        return set()


async def _volumes(client: Client, cluster: Cluster) -> list[dict[str, Any]]:
    """Of each, only where it can be used."""
    claimed, found = set(cluster.pvcs.volume_names.values()), []
    try:
        async for one in readable(client, VOLUMES.at(), objects.PersistentVolume):
            one.metadata = objects.Metadata(one.metadata.name, labels=one.metadata.labels)
            found += [manifest_of(VOLUMES, one)] * (one.metadata.name in claimed)
    except ApiError as error:
        log.warning("a pod with a volume is taken to be tied to its node: %s", error)
    return found


async def _has_read(what: str, read: Callable[[], Awaitable[None]]) -> bool:
    try:
        await read()
    except (ApiError, PrometheusError) as error:
        log.warning("%s are left out: %s", what, error)
        return False
    return True


async def snapshot(kubeconfig: Path | None, config: Config, context: str | None = None) -> dict[str, Any]:
    cluster = new_cluster(config.changed(AutoscalingConfig, enabled="auto"))  # it may be opened with any config
    annotations = {*_ANNOTATIONS, config.ip.capacity_annotation}
    conditions = {
        "PodScheduled",
        "PodResizePending",
        _HAS_SANDBOX,
        "Ready",
        config.ip.condition,
        *spot.NOTICE_CONDITIONS,
    }
    wanted, manifests, ip_events = handlers(cluster), [], cluster[IpLimits].events
    if not config.ip.reads("events"):
        wanted.append(failure_reports_handler(lambda one, now: ip_events.record(one.uid, one.first, one.last, now)))
    without_ip: dict[str, dict[str, Any]] = {}  # the metadata of such pods, by UID
    images: set[str] = set()
    async with connect(kubeconfig, context) as client:
        for handler in wanted:
            for raw in await _listed(client, cluster, handler):
                try:
                    item = handler.read(raw)
                    handler.put(item, time.time())
                except ValueError as error:
                    log.warning("a %s is left out: %s", handler.resource.kind, error)
                    continue
                if handler.is_saved and (not isinstance(item, objects.Pod) or item.uid in cluster.pods):
                    lacks_ip = _lacks_ip(item)  # before it is trimmed away
                    manifests.append(manifest_of(handler.resource, _trimmed(item, annotations, conditions)))
                    images.update(item.spec.images if isinstance(item, objects.Pod) else ())
                    if lacks_ip:
                        without_ip[item.metadata.uid] = manifests[-1]["metadata"]
            for policy in cluster.policies.valid.values():  # units recognise their pods by these
                annotations.update(key for unit in policy.spec.units for key in unit.pod_annotations)
        await LoadPoller(client, cluster).poll()
        if config.load.prometheus.url:
            await OpenCostPoller(cluster).poll()
        pod_usage, unable_to_surge = await _pod_usage(client, cluster), await _unable_to_surge(client)
        sizing, volumes = Sizing(client, cluster), await _volumes(client, cluster)
        has_hpas = await _has_read("the HPAs", sizing.read_hpas)
        await _has_read("the Recommendations", sizing.read_recommendations)
        await _has_read("the targets from history", sizing.read_prometheus)
    taken = objects.Metadata(client.cluster_name, creation_timestamp=datetime.now(UTC).replace(microsecond=0))
    manifests.append(manifest_of(ORIGIN, Origin(taken, config.prices.currency, lacks_hpas=not has_hpas)))
    for metadata in (one["metadata"] for one in manifests if one["kind"] == "Pod"):
        if (pod := cluster.pods.get(metadata.get("uid"))) and pod.workload in unable_to_surge:
            metadata.setdefault("annotations", {})[NO_SURGE] = "true"
    for uid in without_ip.keys() & ip_events.failures.keys():
        without_ip[uid].setdefault("annotations", {})[NO_IP_ANNOTATION] = "true"
    cluster.advance(time.time())
    manifests.append(manifest_of(FINDING, Finding.of(cluster)))
    for node in (one for one in manifests if one["kind"] == "Node"):
        _keep_images(node.get("status", {}), images)
        metadata = node["metadata"]
        name = metadata["name"]
        if noted := cluster[IpLimits].annotations_for(name) | cluster[Prices].annotations_for(name):
            metadata.setdefault("annotations", {}).update(noted)
    return {
        "apiVersion": "v1",
        "kind": "List",
        "items": manifests + _readings(cluster) + pod_usage + [*sizing.manifests()] + volumes,
    }


def _readings(cluster: Cluster) -> list[dict[str, Any]]:
    """In metrics-server's form, whatever their source. Expired ones are left out, as a file's count as fresh."""
    usage, found = cluster.usage, []
    for name in cluster.nodes.existing():
        row = cluster.nodes.row_of[name]
        if (read_at := usage.read_at[row]) > usage.fresh_after(time.time()):
            cpu, memory = usage.whole[row]
            end, window = datetime.fromtimestamp(read_at, UTC), f"{read_at - usage.covered_from(row):.0f}s"
            used: dict[str, Quantity] = {"cpu": f"{cpu:.0f}m", "memory": f"{memory:.0f}"}
            found.append(manifest_of(NODE_METRICS, objects.NodeMetrics(objects.Metadata(name), end, window, used)))
    return found

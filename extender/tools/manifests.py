"""A cluster from manifest files, as `kubectl get -o yaml` or a person writes them."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from extender.base.documents import read_documents
from extender.base.errors import InputError
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.signs import FINDING, Finding
from extender.features.cache.datasets import pvc_of
from extender.features.feature import handlers
from extender.features.load.config import LoadConfig
from extender.features.load.sources import koordinator
from extender.features.load.sources.pod_usage import PodUsageRound
from extender.features.prices.config import DOLLARS, PricesConfig
from extender.features.recommend.objects import HPAS, RECOMMENDATIONS
from extender.features.registry import Config
from extender.kube import objects, resources
from extender.kube.convert import convert
from extender.kube.resources import Resource
from extender.runtime.handler import EventHandler
from extender.state import STAND_IN, Cluster, Pod, Reading, from_node_metrics, record, reduce_pod
from extender.tools.origin import ORIGIN, Origin
from extender.tools.scope import is_listed_at

log = logging.getLogger(__name__)
T = TypeVar("T", bound=objects.Object)

DEMO = Path(str(files("extender") / "demo"))
DEMO_CLUSTER = DEMO / "cluster.yaml"
DEMO_SCENARIOS = {path.stem: path for path in sorted((DEMO / "scenarios").glob("*.yaml"))}
_READINGS = resources.NODE_METRICS, resources.KOORDINATOR_METRICS, resources.POD_METRICS
_WITHOUT_A_HANDLER = *_READINGS, resources.VOLUMES, FINDING, ORIGIN, RECOMMENDATIONS


class Manifest(NamedTuple):
    origin: str  # the file, and the place in it
    kind: str
    body: dict[str, Any]

    def is_a(self, resource: Resource) -> bool:
        """Other projects have kinds called Node and Dataset too."""
        group = str(self.body.get("apiVersion") or resource.api_version).rpartition("/")[0]
        return (self.kind, group) == (resource.kind, resource.group)

    def enters_by(self, handler: EventHandler[Any]) -> bool:
        return self.is_a(handler.resource) and (handler.part is None or is_listed_at(handler.part, self.body))

    def read_as(self, kind: type[T]) -> T:
        """Raises ValueError."""
        item = convert(self.body, kind)
        if not item.metadata.name:
            raise ValueError("metadata.name: this key is required")
        return item

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a ValueError into a message that names this manifest."""
        try:
            yield
        except ValueError as error:
            metadata = self.body.get("metadata")
            name = metadata.get("name") or "" if isinstance(metadata, dict) else ""
            raise InputError(f"{self.origin}: {f'{self.kind} {name!s:.253}'.strip()}: {error}") from None


def manifests_in(document: Any, origin: str, implied_kind: str = "") -> Iterator[Manifest]:
    if isinstance(document, list):
        document = {"kind": "List", "items": document}
    if not isinstance(document, dict):
        raise InputError(f"{origin}: expected a Kubernetes object, got {document!r:.60}")
    kind = document.get("kind") or implied_kind
    if not kind or not isinstance(kind, str):
        raise InputError(f"{origin}: kind: expected a kind such as Node or Pod")
    if not (kind.endswith("List") and "items" in document):
        yield Manifest(origin, kind, document)
        return
    if not isinstance(document["items"] or [], list):
        raise InputError(f"{origin}: items: expected a list")
    for index, item in enumerate(document["items"] or []):
        if isinstance(item, list):
            raise InputError(f"{origin}, items[{index}]: expected a Kubernetes object, got a list")
        yield from manifests_in(item, f"{origin}, items[{index}]", kind.removesuffix("List"))


def read_manifests(paths: Iterable[Path]) -> list[Manifest]:
    found: list[Manifest] = []
    for path in paths:
        documents = read_documents(path)
        if not documents:
            log.warning("%s: the file is empty", path)
        for number, document in enumerate(documents, 1):
            found += manifests_in(document, f"{path}, document {number}" if len(documents) > 1 else str(path))
    return found


def read_each(manifests: list[Manifest], resource: Resource, kind: type[T]) -> Iterator[T]:
    for manifest in manifests:
        if manifest.is_a(resource):
            with manifest.blamed():
                item = manifest.read_as(kind)
            yield item


def origin_of(manifests: list[Manifest]) -> Origin | None:
    return next(read_each(manifests, ORIGIN, Origin), None)


def in_currency_of(manifests: list[Manifest], config: Config) -> Config:
    """Unless the config names its own."""
    origin = origin_of(manifests)
    is_taken = origin and origin.currency and config.prices.currency == DOLLARS
    return config.changed(PricesConfig, currency=origin.currency) if origin and is_taken else config


def manifest_of(resource: Resource, item: objects.Object) -> dict[str, Any]:
    return {"apiVersion": resource.api_version, "kind": resource.kind, **msgspec.json.decode(msgspec.json.encode(item))}


class Found(NamedTuple):
    source: objects.Pod
    pod: Pod


def live_pods(manifests: list[Manifest]) -> list[Found]:
    """The oldest first."""
    pods: dict[str, Found] = {}
    for manifest in manifests:
        if manifest.is_a(resources.PODS):
            with manifest.blamed():
                source = manifest.read_as(objects.Pod)
                pods[source.uid] = Found(source, reduce_pod(source))
    live = (one for one in pods.values() if not (one.pod.finished or one.pod.terminating or STAND_IN in one.pod.labels))
    return sorted(live, key=lambda one: (one.pod.created, one.pod.key))


class Volumes:
    def __init__(self, cluster: Cluster, manifests: list[Manifest]) -> None:
        self._names = cluster.pvcs.volume_names
        self._by_name = {
            one.metadata.name: one for one in read_each(manifests, resources.VOLUMES, objects.PersistentVolume)
        }

    def behind(self, pod: objects.Pod) -> dict[str, objects.PersistentVolume]:
        """By the name of the PVC; those that the files hold."""
        named = ((pvc, self._names.get(f"{pod.namespace}/{pvc}", "")) for pvc in pod.spec.pvc_names)
        return {pvc: self._by_name[volume] for pvc, volume in named if volume in self._by_name}


def pvcs_in(manifests: list[Manifest]) -> list[objects.PersistentVolumeClaim]:
    """Those that are written, and for each Dataset the one that Fluid makes, which nobody keeps in a file."""
    written = {pvc.key: pvc for pvc in read_each(manifests, resources.PVCS, objects.PersistentVolumeClaim)}
    implied = {one.key: pvc_of(one) for one in read_each(manifests, resources.DATASETS, objects.Dataset)}
    return [pvc for pvc in (implied | written).values() if pvc]


def load_objects(cluster: Cluster, manifests: list[Manifest], now: float) -> None:
    """Through the handlers of a live cluster, each of which is then fully read. Of two like objects, the later wins."""
    for pvc in pvcs_in(manifests):
        cluster.set_pvc(pvc, now)
    for handler in handlers(cluster):
        for manifest in manifests if handler.resource is not resources.PVCS else ():
            if manifest.enters_by(handler):
                with manifest.blamed():
                    handler.put(manifest.read_as(handler.kind), now)
        if handler.optional:
            handler.optional.set_readable(True)
    # A sign in a file never lapses, and files that hold none do not rule an autoscaler out.
    cluster[Autoscalers].assume(cluster[Autoscalers].running, are_signs_read=False)
    for finding in read_each(manifests, FINDING, Finding):
        finding.restore(cluster)


def unused_kinds(cluster: Cluster, manifests: list[Manifest]) -> Counter[str]:
    every = handlers(cluster)
    unhandled = (one for one in manifests if not any(map(one.enters_by, every)))
    return Counter(one.kind for one in unhandled if not any(map(one.is_a, _WITHOUT_A_HANDLER)))


def readings_in(manifests: list[Manifest], now: float, config: LoadConfig | None = None) -> list[Reading]:
    """Of either kind. Those of the configured source come last, and so win."""
    config, standard, koordinators = config or LoadConfig(), [], []
    for manifest in manifests:
        if manifest.is_a(resources.NODE_METRICS):
            with manifest.blamed():
                standard.append(from_node_metrics(manifest.read_as(objects.NodeMetrics), now))
        elif manifest.is_a(resources.KOORDINATOR_METRICS):
            with manifest.blamed():
                if reading := koordinator.reading_of(manifest.read_as(koordinator.NodeMetric), config, now):
                    koordinators.append(reading)
    return standard + koordinators if config.source == "koordinator" else koordinators + standard


def _load_pod_metrics(cluster: Cluster, manifests: list[Manifest], now: float) -> None:
    usage_round = PodUsageRound(cluster, now)
    for pod in cluster.pods.values():
        usage_round.expect(pod)
    for manifest in manifests:
        if manifest.is_a(resources.POD_METRICS):
            with manifest.blamed():
                usage_round.record(manifest.read_as(objects.PodMetrics))
    usage_round.finish()


def load_manifests(cluster: Cluster, manifests: list[Manifest], now: float) -> None:
    """Readings from files never expire."""
    load_objects(cluster, manifests, now)
    readings = readings_in(manifests, now, cluster.config[LoadConfig])
    if cluster.config[LoadConfig].source != "none":
        record(cluster, readings)
    cluster.usage.expiry = cluster.estimates.memory = math.inf
    if cluster.config[LoadConfig].learns:
        _load_pod_metrics(cluster, manifests, now)
    cluster.usage.fade(now)
    cluster.advance(now)
    if unused := unused_kinds(cluster, [one for one in manifests if not one.is_a(HPAS)]):  # a snapshot holds those
        log.warning("skipped kinds that play no part: %s", ", ".join(f"{n} {kind}" for kind, n in unused.items()))

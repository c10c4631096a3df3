"""What a pod gets: its own annotation beats its namespace's entry, which beats the cluster's strategy."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from extender.features.slo_config import Percent, SloConfig, from_json
from extender.kube import objects
from extender.kube.koordinator import BEST_EFFORT, CPU_BURST, MEMORY_QOS

Labels = Mapping[str, str]
_PINNED = "LSE", "LSR"  # Koordinator's classes for pods that have cores of their own
# A pod may state these to no effect: the first is the node's to set, and the rest need Alibaba's kernel.
_IGNORED = (
    *("sharePoolThresholdPercent", "wmarkRatio", "wmarkScalePermill", "wmarkMinAdj", "priorityEnable", "priority"),
    *("oomKillGroup", "pageCacheEnable", "pageCacheLimitPercent", "pageCacheLimitSize", "pageCacheReclaimSync"),
)


class CpuBurst(objects.Frozen, frozen=True):
    policy: Literal["none", "cpuBurstOnly", "cfsQuotaBurstOnly", "auto"] = "none"
    cpu_burst_percent: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 1000
    cfs_quota_burst_percent: Annotated[int, msgspec.Meta(ge=100, le=10_000)] = 300
    cfs_quota_burst_period_seconds: Annotated[int, msgspec.Meta(ge=-1, le=10**9)] = -1
    share_pool_threshold_percent: Percent = 50


class MemoryQos(objects.Frozen, frozen=True):
    policy: Literal["default", "none", "auto"] = "default"
    min_limit_percent: Percent = 0
    low_limit_percent: Percent = 0
    throttling_percent: Percent = 0


class _ClassMemoryQos(MemoryQos, frozen=True):
    enable: bool | None = None


class _Switch(objects.Frozen, frozen=True):
    enable: bool = True


class _Class(objects.Frozen, frozen=True):
    cpu: _Switch = msgspec.field(default=_Switch(), name="cpuQOS")
    memory: _ClassMemoryQos = msgspec.field(default=_ClassMemoryQos(), name="memoryQOS")


class _Classes(objects.Frozen, frozen=True):
    lsr_class: _Class = _Class()
    ls_class: _Class = _Class()
    be_class: _Class = _Class()


class _Namespaces(objects.Frozen, frozen=True):
    enabled_namespaces: tuple[str, ...] = ()
    disabled_namespaces: tuple[str, ...] = ()


S = TypeVar("S", CpuBurst, MemoryQos)


@lru_cache(maxsize=256)
def _stated(text: str, kind: type[objects.Frozen]) -> dict[str, Any]:
    """The fields that an annotation sets. Raises ValueError."""
    document = {key: value for key, value in from_json(text).items() if key not in _IGNORED and value not in (None, "")}
    names = {field.encode_name: field.name for field in msgspec.structs.fields(kind)}
    if unknown := sorted(document.keys() - names.keys()):
        raise ValueError(f"unknown key {unknown[0]!r:.60}")
    checked = msgspec.convert(document, kind, strict=False)
    return {names[key]: getattr(checked, names[key]) for key in document}


def fault_in(annotations: Labels) -> str:
    for keys, kind in ((CPU_BURST, CpuBurst), (MEMORY_QOS, MemoryQos)):
        for key in (one for one in keys if one in annotations):
            try:
                _stated(annotations[key], kind)
            except ValueError as error:
                return f'The annotation {key} is ignored: {error!s:.200}. Expected JSON such as {{"policy": "auto"}}'
    return ""


class Settings:
    """On one node."""

    def __init__(self, slo: SloConfig, node_labels: Labels) -> None:
        self._slo, self._labels = slo, node_labels
        self._cpu_burst = slo.of_node("cpu-burst-config", CpuBurst, node_labels) or CpuBurst()
        self._classes = slo.of_node("resource-qos-config", _Classes, node_labels) or _Classes()
        self.has_cpu_qos = self._classes.be_class.cpu.enable
        self.suppress_percent = slo.thresholds(node_labels).cpu_suppress_threshold_percent

    def _for_pod(self, pod: objects.Object, of_cluster: S, namespaces_key: str, annotations: tuple[str, ...]) -> S:
        namespaces = self._slo.of_node(namespaces_key, _Namespaces, self._labels) or _Namespaces()
        changes: dict[str, Any] = {"policy": "auto"} if pod.namespace in namespaces.enabled_namespaces else {}
        changes |= {"policy": "none"} if pod.namespace in namespaces.disabled_namespaces else {}
        if text := next(filter(None, map(pod.metadata.annotations.get, annotations)), None):
            with suppress(ValueError):
                changes |= _stated(text, CpuBurst if isinstance(of_cluster, CpuBurst) else MemoryQos)
        return msgspec.structs.replace(of_cluster, **changes)

    def cpu_burst(self, pod: objects.Object, qos_class: str) -> CpuBurst:
        if qos_class in (BEST_EFFORT, *_PINNED):
            return CpuBurst()
        return self._for_pod(pod, self._cpu_burst, "cpu-burst", CPU_BURST)

    def memory_qos(self, pod: objects.Object, qos_class: str, *, is_beside_batch: bool) -> MemoryQos:
        classes = self._classes
        of_class = {BEST_EFFORT: classes.be_class, **dict.fromkeys(_PINNED, classes.lsr_class)}
        of_cluster = of_class.get(qos_class, classes.ls_class).memory
        found = self._for_pod(pod, of_cluster if of_cluster.enable else MemoryQos(), "memory-qos", MEMORY_QOS)
        if found.policy == "none":
            return MemoryQos()
        if found.min_limit_percent or found.low_limit_percent:
            return found
        if found.policy == "auto" or of_cluster.enable:  # the multi-generational LRU all but ignores memory.low
            return msgspec.structs.replace(found, min_limit_percent=100)
        # Unasked, nothing is pinned: cold page cache would keep the memory that was offered to Batch pods.
        return msgspec.structs.replace(found, low_limit_percent=100 * (is_beside_batch and of_cluster.enable is None))

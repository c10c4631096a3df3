"""Koordinator's and ACK's ConfigMaps, which overcommit and the agent both go by, and whether Koordinator runs."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec

from extender.base.problems import Problems
from extender.kube import objects
from extender.kube.koordinator import KOORDINATORS_CRD
from extender.kube.objects import Json
from extender.kube.resources import CONFIG_MAPS, CRDS, Resource
from extender.kube.selectors import selects
from extender.runtime.handler import EventHandler, Optional

T = TypeVar("T")
Percent = Annotated[int, msgspec.Meta(ge=0, le=100)]

# Anyone may give a ConfigMap of their own such a name, so only these count. The first that has a key wins.
_FOR_NODES = "koordinator-system/slo-controller-config", "kube-system/ack-slo-config"
_FOR_NAMESPACES = "koordinator-system/ack-slo-pod-config", "kube-system/ack-slo-pod-config"
_TRUSTED = *_FOR_NODES, *_FOR_NAMESPACES
SLO_CONFIG_MAPS = tuple(dict.fromkeys(key.partition("/")[2] for key in _TRUSTED))
AGENT_LABEL = "scheduler-extender/agent"  # on its pods
KOORDINATOR_RUNS = f"Koordinator is installed (the CRD {KOORDINATORS_CRD} exists), and this is left to it"
_LONGEST = 2**16  # of a key's text, as of an annotation's
# Points of a node above the reclaim thresholds, from which Batch pods are slowed, or evicted for CPU or memory.
_SUPPRESS_HEADROOM, _CPU_HEADROOM, _MEMORY_HEADROOM = 5, 15, 20


def from_json(text: str) -> Json:
    """Raises ValueError."""
    if len(text) > _LONGEST:
        raise ValueError(f"longer than the limit of {_LONGEST:,} characters")
    try:
        return msgspec.json.decode(text.strip("\ufeff \t\r\n") or "{}", type=Json)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def overlaid(base: Json, changes: Json) -> Json:
    merged = dict(base)
    for key, value in changes.items():
        if value is not None:
            is_section = isinstance(value, dict) and isinstance(base.get(key), dict)
            merged[key] = overlaid(base[key], value) if is_section else value
    return merged


class Colocation(objects.Frozen, frozen=True):
    """Where ACK's defaults and Koordinator's differ, these are ACK's."""

    enable: bool = True
    cpu_reclaim_threshold_percent: Percent = 65
    memory_reclaim_threshold_percent: Percent = 65
    cpu_calculate_policy: Annotated[str, msgspec.Meta(pattern="^(usage|maxUsageRequest|request)$")] = "usage"
    memory_calculate_policy: Annotated[str, msgspec.Meta(pattern="^(usage|maxUsageRequest|request)$")] = "usage"
    resource_diff_threshold: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.1


class Thresholds(objects.Frozen, frozen=True):
    """The defaults are Koordinator's, for a node on which they are enabled."""

    enable: bool = False
    cpu_suppress_threshold_percent: Percent = 65
    cpu_evict_threshold_percent: Percent | None = None
    cpu_evict_time_window_seconds: Annotated[int, msgspec.Meta(ge=0)] = 60
    memory_evict_threshold_percent: Percent = 70
    memory_evict_lower_percent: Percent | None = None


class _Selector(objects.LabelSelector, forbid_unknown_fields=True):
    """Labels without `matchLabels` around them would select every node."""


class _Entry(objects.Struct):
    node_selector: _Selector | None = None  # with none, it selects no node


class _Strategies(objects.Struct):
    cluster_strategy: Json | None = None
    node_strategies: list[Json] | None = None
    node_configs: list[Json] | None = None  # what `colocation-config` calls them


_ByNodes = list[tuple[objects.LabelSelector, Any]]  # the first that selects a node holds; the last selects all


def _by_nodes(document: Json, kind: type) -> Iterator[tuple[objects.LabelSelector, Any]]:
    parts = msgspec.convert(document, _Strategies)
    entries, for_all = parts.node_strategies or parts.node_configs or [], parts.cluster_strategy or document
    if kind is Colocation and any(one.get("enable") for one in entries):  # so it is meant for those nodes alone
        for_all = overlaid({"enable": False}, for_all)
    for entry in entries:
        if (selector := msgspec.convert(entry, _Entry).node_selector) is not None:
            yield selector, msgspec.convert(overlaid(overlaid({}, for_all), entry), kind, strict=False)
    yield objects.LabelSelector(), msgspec.convert(overlaid({}, for_all), kind, strict=False)


class SloConfig:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._objects: dict[str, dict[str, Json]] = {name: {} for name in (*SLO_CONFIG_MAPS, KOORDINATORS_CRD)}
        self._parsed: dict[str, _ByNodes | None] = {}
        self._noted: set[tuple[str, str]] = set()
        self.unread: set[str] = set()

    @property
    def has_koordinator(self) -> bool:
        return bool(self._objects[KOORDINATORS_CRD])

    def of_node(self, key: str, kind: type[T], labels: Mapping[str, str]) -> T | None:
        """None if the key's text is faulty."""
        if key not in self._parsed:
            self._parsed[key] = self._parse(key, kind)
        return next((found for selector, found in self._parsed[key] or () if selects(selector, labels)), None)

    def colocation(self, labels: Mapping[str, str]) -> Colocation:
        """A faulty one may have been meant to spare this node."""
        return self.of_node("colocation-config", Colocation, labels) or Colocation(enable=False)

    def thresholds(self, labels: Mapping[str, str]) -> Thresholds:
        """Unless they are enabled, we have our own, as services must get their room back."""
        offered, stated = self.colocation(labels), self.of_node("resource-threshold-config", Thresholds, labels)
        cpu = min(offered.cpu_reclaim_threshold_percent + _CPU_HEADROOM, 100)
        if stated and stated.enable:
            return msgspec.structs.replace(
                stated, cpu_evict_threshold_percent=stated.cpu_evict_threshold_percent or cpu
            )
        memory = min(offered.memory_reclaim_threshold_percent + _MEMORY_HEADROOM, 100)
        suppress = min(offered.cpu_reclaim_threshold_percent + _SUPPRESS_HEADROOM, 100)
        return Thresholds(True, suppress, cpu, memory_evict_threshold_percent=memory)

    def _parse(self, key: str, kind: type) -> _ByNodes | None:
        for place in _TRUSTED:
            if text := self._objects[place.partition("/")[2]].get(place, {}).get(key):
                try:
                    return list(_by_nodes(from_json(text), kind))
                except (ValueError, RecursionError) as error:
                    self._noted.add((CONFIG_MAPS.kind, f"{place}, {key}"))
                    self._problems.note(CONFIG_MAPS.kind, f"{place}, {key}", f"cannot be used: {error}")
                    return None
        return [(objects.LabelSelector(), kind())]

    def _set(self, name: str, key: str, data: Json | None) -> None:
        self._objects[name].pop(key, None)
        self._objects[name] |= {} if data is None else {key: data}
        self._parsed.clear()
        while self._noted:
            self._problems.note(*self._noted.pop(), "")

    def _handler(self, resource: Resource, name: str) -> EventHandler[objects.ConfigMap]:
        def put(item: objects.ConfigMap, _now: float) -> None:
            if item.metadata.name == name and (resource is CRDS or item.key in _TRUSTED):
                self._set(name, item.key, item.data)

        def set_readable(is_readable: bool) -> None:
            (self.unread.discard if is_readable else self.unread.add)(name)

        return EventHandler(
            resource,
            objects.ConfigMap,
            put,
            lambda key, _: self._set(name, key, None),
            self._objects[name].keys,
            part=resource.at().asking(fieldSelector=f"metadata.name={name}"),
            optional=Optional("nothing new is offered to Batch pods", set_readable),
            is_saved=False,
            label=name,
        )

    def handlers(self) -> list[EventHandler[Any]]:
        return [self._handler(CRDS, KOORDINATORS_CRD), *map(partial(self._handler, CONFIG_MAPS), SLO_CONFIG_MAPS)]

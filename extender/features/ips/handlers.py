"""The handlers that tell which CNI a node has, and how many IPs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from extender.features.ips import events
from extender.features.ips.cni import aws, azure, cilium
from extender.features.ips.config import IpConfig, IpSource
from extender.features.ips.limits import IpLimits
from extender.kube import objects
from extender.kube.resources import CILIUM_NODES, CONFIG_MAPS, EVENTS, NETWORK_CONFIGS, PODS, Resource
from extender.runtime.handler import EventHandler, Optional, T, V, by_name, only_metadata
from extender.state import Cluster


def _supplies(
    ips: IpLimits, known: dict[str, V], resource: Resource, kind: type[T], supply_of: Callable[[T], V]
) -> EventHandler[T]:
    """Of objects that have their node's name. One that cannot be read counts as an empty one, which sets no limit."""

    def put(item: T, now: float) -> None:
        known[item.metadata.name] = supply_of(item)
        ips.review(item.metadata.name, now)

    def drop(name: str, now: float) -> None:
        known.pop(name, None)
        ips.review(name, now)

    return EventHandler(resource, kind, put, drop, known.keys, by_name, only_metadata(kind))


def failure_reports_handler(hear: Callable[[events.Report, float], None]) -> EventHandler[Any]:
    """`hear` gets each event that says that a pod got no IP, and the time now."""

    def put(event: objects.Event, now: float) -> None:
        if event.reason == events.REASON and (pool := events.pool_in(event.message)):
            last = objects.epoch(event.last_timestamp, now)
            first = objects.epoch(event.first_timestamp, last)
            hear(events.Report(event.involved_object.uid, event.namespace, event.source.host, pool, first, last), now)

    failures = EVENTS.at().asking(fieldSelector=f"reason={events.REASON}")
    return EventHandler(EVENTS, objects.Event, put, lambda *_: None, tuple, part=failures, is_saved=False)


def _cilium_supply(node: cilium.CiliumNode) -> cilium.Supply | None:
    is_empty = node == cilium.CiliumNode(node.metadata)
    return None if is_empty else cilium.supply_of(node)


def _cilium_configs(ips: IpLimits) -> EventHandler[cilium.ConfigMap]:
    change = ips.change_cilium_configs
    loss = "Cilium's mode is unknown, and it sets a limit only where the pods' IPs show its range in use"
    return EventHandler(
        CONFIG_MAPS,
        cilium.ConfigMap,
        lambda config, _: change(lambda configs: configs.put(config)),
        lambda key, _: change(lambda configs: configs.known.pop(key, None)),
        ips.detector.cilium_configs.known.keys,
        part=CONFIG_MAPS.at().asking(fieldSelector=f"metadata.name={cilium.CONFIG_MAP}"),
        optional=Optional(loss, lambda is_read: change(lambda configs: configs.set_readable(is_read)), is_probe=True),
        is_saved=False,
        label=cilium.CONFIG_MAP,
    )


def _aws_agents(ips: IpLimits) -> EventHandler[aws.AgentPod]:
    return EventHandler(
        PODS,
        aws.AgentPod,
        lambda pod, now: ips.set_agent(pod.key, pod, now),
        lambda key, now: ips.set_agent(key, None, now),
        ips.detector.agents.node_of.keys,
        part=PODS.at(aws.NAMESPACE).asking(labelSelector=f"{aws.LABEL}={aws.AGENT}"),
        label=aws.AGENT,
    )


def ip_handlers(cluster: Cluster) -> list[EventHandler[Any]]:
    ips, config = cluster[IpLimits], cluster.config[IpConfig]
    by_source: dict[IpSource, EventHandler[Any]] = {
        "cilium": _supplies(ips, ips.detector.cilium, CILIUM_NODES, cilium.CiliumNode, _cilium_supply),
        "azure": _supplies(ips, ips.detector.azure, NETWORK_CONFIGS, azure.NodeNetworkConfig, azure.supply_of),
        "aws": _aws_agents(ips),
        "events": failure_reports_handler(ips.events.hear),
    }

    def optional(source: IpSource) -> Optional:
        is_listed, set_readable = source in config.sources, partial(ips.set_readable, source)
        return Optional(f"{source} sets no limit", set_readable, is_asked_for=is_listed, is_probe=not is_listed)

    wanted = (source for source in by_source if config.reads(source))
    handlers = [replace(by_source[source], optional=optional(source), is_saved=False) for source in wanted]
    return [_cilium_configs(ips), *handlers] if config.is_auto else handlers

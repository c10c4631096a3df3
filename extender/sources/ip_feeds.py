"""The feeds that tell how many IPs each node has."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from extender.cluster.ips import azure, cilium, events
from extender.cluster.state import Cluster
from extender.config import IpSource
from extender.kube import objects, resources
from extender.kube.resources import Resource
from extender.sources.feed import Feed, Optional, T


def _by_node_name(resource: Resource, kind: type[T], put: Callable[[T, float], None], held: Collection[str]) -> Feed[T]:
    """One that is gone or cannot be read counts as an empty one, which sets no limit."""
    return Feed(
        resource,
        kind,
        put,
        lambda name, now: put(kind(objects.Metadata(name)), now),
        lambda: held,
        key=lambda item: item.metadata.name,
        salvage=lambda raw: kind(msgspec.json.decode(raw, type=objects.Object).metadata),
    )


def sandbox_failures_feed(record: Callable[[str, float, float, float], None]) -> Feed[objects.Event]:
    """`record` gets the UID of a pod that got no IP, the event's first and last time, and the time now."""

    def put_event(event: objects.Event, now: float) -> None:
        if event.reason == events.REASON and events.is_about_ips(event.message):
            last = objects.epoch(event.last_timestamp, now)
            record(event.involved_object.uid, objects.epoch(event.first_timestamp, last), last, now)

    failures = resources.EVENTS.at().asking(fieldSelector=f"reason={events.REASON}")
    return Feed(resources.EVENTS, objects.Event, put_event, lambda *_: None, tuple, part=failures, is_saved=False)


def ip_feeds(cluster: Cluster) -> list[Feed[Any]]:
    ips = cluster.ips

    def put_cilium(node: cilium.CiliumNode, now: float) -> None:
        is_empty = node == cilium.CiliumNode(node.metadata)
        ips.set_cilium(node.metadata.name, None if is_empty else cilium.supply_of(node), now)

    def put_azure(config: azure.NodeNetworkConfig, _now: float) -> None:
        ips.set_azure(config.metadata.name, azure.supply_of(config))

    by_source: dict[IpSource, Feed[Any]] = {
        "cilium": _by_node_name(resources.CILIUM_NODES, cilium.CiliumNode, put_cilium, ips.cilium),
        "azure": _by_node_name(resources.NETWORK_CONFIGS, azure.NodeNetworkConfig, put_azure, ips.azure),
        "events": sandbox_failures_feed(ips.events.record),
    }

    def optional(source: IpSource) -> Optional:
        is_asked_for = source in cluster.config.ip.sources
        return Optional(f"{source} sets no limit", partial(ips.set_readable, source), is_asked_for=is_asked_for)

    wanted = (source for source in by_source if cluster.config.ip.reads(source))
    return [replace(by_source[source], optional=optional(source), is_saved=False) for source in wanted]

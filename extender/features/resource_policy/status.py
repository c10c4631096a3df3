"""Writes each ResourcePolicy's status: pods per unit, and what is wrong with it."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from cachetools import TTLCache

from extender.features.resource_policy.occupancy import cap_of, pods_in
from extender.kube import objects
from extender.kube.client import Write
from extender.kube.objects import Json
from extender.kube.resources import kind_of_policy
from extender.runtime.pacing import in_slices
from extender.runtime.writes import WriteQueue
from extender.scheduling import Profile, unit_nodes
from extender.state import Cluster, Policy, PolicyUnit

_INTERVAL = 1
_COMPLAINT_SECONDS = 3600  # as long as the event on the pod lasts
_LONGEST_MESSAGE = 4096
_COUNTS_A_ROUND = 2  # a write costs the API server as much as several bindings, and only people read the counts


def _unit_status(policy: Policy, index: int) -> Json:
    has_share = policy.spec.units[index].share is not None
    return {"pods": pods_in(policy, index)} | ({"max": cap_of(policy, index)} if has_share else {})


def _likely_typos(cluster: Cluster, policy: Policy) -> Iterator[str]:
    """No fault, as a mistyped selector looks just like a pool that an autoscaler has emptied."""
    for number, unit in enumerate(policy.spec.units, 1):
        if not (unit_nodes(cluster.nodes, unit) & cluster.nodes.present).any():
            yield f"unit {number} ({unit}) matches no node: check its selector, unless its pool is scaled to zero"
    if not (policy.namespace or any(policy in cluster.policies.covering(name) for name in cluster.namespaces)):
        yield "namespaceSelector matches no namespace, but for system ones, which it must name"
    if (label := policy.spec.scale_in.balance_by) and label not in cluster.nodes.labels.values:
        yield f"scaleIn.balanceBy: no node has the label {label}"


def status_of(cluster: Cluster, source: objects.ResourcePolicy, more: Mapping[PolicyUnit, Json]) -> Json:
    policy, error = (
        cluster.policies.valid.get(source.key),
        cluster.problems.get((kind_of_policy(source.key).kind, source.key)),
    )
    if policy and time.time() < policy.complaint[1] + _COMPLAINT_SECONDS:
        error = "; ".join(filter(None, (error, policy.complaint[0])))
    units = [_unit_status(policy, one.position) | more.get(one, {}) for one in policy.units] if policy else []
    counts = [unit["pods"] for unit in units]
    remarks = [error, *(_likely_typos(cluster, policy) if policy else ())]
    is_invalid = policy is None or policy.source.spec != source.spec
    ready = {
        "type": "Ready",
        "status": "False" if error else "True",
        "reason": "Invalid" if is_invalid else "NotFullyHonoured" if error else "InForce",
        "message": "; ".join(filter(None, remarks))[:_LONGEST_MESSAGE],
        "observedGeneration": source.metadata.generation,
    }
    # As text, since a merge patch would leave in an object the keys that an edit has removed.
    last_valid = {"lastValidSpec": msgspec.json.encode(policy.source.spec).decode()} if policy else {}
    return last_valid | {
        "observedGeneration": source.metadata.generation,
        "pods": sum(counts),
        "split": " / ".join(map(str, counts)),
        "units": units,
        "conditions": [ready],
    }


def _dated(status: Json, stored: Any) -> Json:
    """A condition keeps its transition time for as long as its status is the same."""
    ready = status["conditions"][0]
    since = objects.timestamp(time.time())
    match stored:
        case {"conditions": [{"status": was, "lastTransitionTime": then}]} if was == ready["status"]:
            since = then
    return status | {"conditions": [ready | {"lastTransitionTime": since}]}


async def keep_statuses(cluster: Cluster, writes: WriteQueue) -> None:
    # Where ACK owns the CRD, the server drops our fields; without this we would write them for ever.
    sent: TTLCache[str, Json] = TTLCache(100_000, 3600)
    recounted: dict[str, None] = {}  # the policies whose counts alone have changed, the longest waiting first
    while True:
        due = list(recounted)[:_COUNTS_A_ROUND]
        for key in due:
            del recounted[key]
        more = dict(pair for plugin in cluster[Profile].plugins for pair in plugin.unit_statuses().items())
        async for source in in_slices(list(cluster.policies.sources.values())):
            status = status_of(cluster, source, more)
            dated = _dated(status, source.status)
            last = sent.get(source.metadata.uid)
            if dated == source.status or status == last:
                continue
            if last and last["conditions"] == status["conditions"] and source.key not in due:
                recounted[source.key] = None
            else:
                sent[source.metadata.uid] = status
                address = kind_of_policy(source.key).at(source.namespace, source.metadata.name, "status")
                writes.add("status", source.key, Write("patch", address, {"status": dated}))
        await asyncio.sleep(_INTERVAL)

"""Takes back whatever a feature has left in the cluster, once it is switched off or its autoscaler has gone."""

import asyncio
import logging
import re
import time
from collections.abc import Iterator
from functools import partial

from extender.features.autoscaling.controllers.node_marks import set_ip_taint, set_kept
from extender.features.ips.cni.terway import OUR_REASON
from extender.features.ips.condition import is_ours, set_condition
from extender.kube import objects, resources
from extender.kube.client import ApiError, Client, decode
from extender.kube.pods import pod_deletion, pod_reason
from extender.runtime.informer import Informer
from extender.runtime.writes import Work, WriteQueue
from extender.state.cluster import Cluster
from extender.state.config import SAMPLED_SUFFIX
from extender.state.feeds import feeds
from extender.state.nodes.nodes import IP_TAINT, KEPT_BY, SUFFICIENT_IP
from extender.state.pods.pods import UNSCHEDULABLE

log = logging.getLogger(__name__)

_INTERVAL = 30
_PASSES = 5
_DOUBT_SECONDS = 120  # then marks go although the signs are unread, as nobody would lift a taint or delete a stand-in
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def _leftovers(cluster: Cluster, client: Client, is_on: bool) -> Iterator[tuple[str, Work]]:
    """`is_on` says whether autoscalers are steered, or may yet be."""
    config, nodes = cluster.config.autoscaling, cluster.nodes
    if not is_on:
        for pod, stand_in in cluster.stand_ins:
            if stand_in.note.installation == cluster.config.installation:
                yield f"the stand-in {pod.key}", pod_deletion(pod.namespace, pod.name)
        for pod in cluster.pending.values():
            if pod.is_hidden and pod.scheduler in cluster.schedulers:
                yield f"the hiding of {pod.key}", pod_reason(pod, pod.version, UNSCHEDULABLE)
    for name in () if is_on and config.ip_taint else nodes.named(nodes.ip_tainted):
        yield f"the taint on {name}", partial(set_ip_taint, cluster, client, name, lambda _: False)
    for name in () if is_on and config.keep_nodes else nodes.named(nodes.kept):
        yield f"the annotations on {name}", partial(set_kept, cluster, client, name, lambda _: False)
    for name in () if cluster.config.ip.publish else nodes.existing():
        if is_ours(cluster, nodes.details[nodes.row_of[name]].sufficient_ip):
            yield f"the condition on {name}", partial(set_condition, cluster, client, name, None)


async def keep_clean(cluster: Cluster, client: Client, writes: WriteQueue) -> None:
    autoscalers, steered_at = cluster.autoscalers, time.monotonic()
    command = f"extender clean-up --scheduler-name {cluster.config.installation}"

    def is_on() -> bool:
        is_in_doubt = autoscalers.are_detected and not autoscalers.are_signs_read
        return autoscalers.are_steered or (is_in_doubt and time.monotonic() < steered_at + _DOUBT_SECONDS)

    found: list[tuple[str, Work]] = []
    while True:
        before, found = len(found), list(_leftovers(cluster, client, was_on := is_on()))
        fault = f"removing {found[0][0]}; without the rights for that, run `{command}`" if found else ""
        cluster.problems.note("Clean-up", "leftovers", fault)
        for subject, work in found:
            writes.add("clean-up", subject, work)
        for _ in range(_INTERVAL if len(found) == before else 2):  # of two writes to one node, one may conflict
            await asyncio.sleep(1)
            steered_at = time.monotonic() if autoscalers.are_steered else steered_at
            if is_on() != was_on:
                break


async def clean_up(cluster: Cluster, client: Client) -> list[str]:
    """For the command, with a config that has on only what is to stay. Returns what it removed. Raises ApiError."""
    wanted = (feed for feed in feeds(cluster) if feed.resource in (resources.NODES, resources.PODS))
    informers, removed = [Informer(client, feed, cluster.problems, 0) for feed in wanted], dict[str, None]()
    for _ in range(_PASSES):
        for informer in informers:
            await informer.list_once()
        if not (found := list(_leftovers(cluster, client, cluster.autoscalers.are_steered))):
            return list(removed)
        for subject, work in found:
            try:
                if write := await work() if callable(work) else work:
                    await client.send(*write)
                removed[subject] = None
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        await asyncio.sleep(1)  # for a replica that is still stopping
    raise ApiError(0, f"{found[0][0]} keeps coming back, as a running extender puts it back; stop that first")


async def other_installations(cluster: Cluster, client: Client) -> list[str]:
    """After `clean_up`: the scheduler names under which there is more to remove. Raises ApiError."""
    found = {stand_in.note.installation for _, stand_in in cluster.stand_ins}
    found |= {pod.scheduler.removesuffix(SAMPLED_SUFFIX) for pod in cluster.pending.values() if pod.is_hidden}
    for node in (decode(raw, objects.Node) for raw in await client.items(resources.NODES.at())):
        found.add(node.metadata.annotations.get(KEPT_BY, ""))
        found |= {taint.value for taint in node.spec.taints if taint.key == IP_TAINT.key}
        if (condition := objects.condition(node.status.conditions, SUFFICIENT_IP)).reason == OUR_REASON:
            found.add(condition.message.partition(" ")[0])
    return sorted(filter(_NAME.fullmatch, found - {cluster.config.installation, cluster.config.scheduler_name}))

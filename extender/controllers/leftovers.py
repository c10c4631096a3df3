"""Takes back whatever a feature that is now switched off has left in the cluster."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial

from extender.cluster.pods import UNSCHEDULABLE
from extender.cluster.state import Cluster
from extender.controllers.autoscaling.node_marks import set_ip_taint, set_kept
from extender.controllers.ip_condition import is_ours, set_condition
from extender.controllers.writes import Work, WriteQueue
from extender.kube import resources
from extender.kube.client import ApiError, Client
from extender.kube.pods import pod_deletion, pod_reason
from extender.sources.feeds import feeds
from extender.sources.informer import Informer

log = logging.getLogger(__name__)

_INTERVAL = 30
_PASSES = 5


def _leftovers(cluster: Cluster, client: Client) -> Iterator[tuple[str, Work]]:
    config, nodes, is_on = cluster.config.autoscaling, cluster.nodes, cluster.autoscalers.are_steered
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
    while True:
        found = list(_leftovers(cluster, client))
        fault = f"removing {found[0][0]}; without the rights for that, run `extender clean-up`" if found else ""
        cluster.problems.note("Clean-up", "leftovers", fault)
        for subject, work in found:
            writes.add("clean-up", subject, work)
        await asyncio.sleep(_INTERVAL)


async def clean_up(cluster: Cluster, client: Client) -> list[str]:
    """For the command, with a config that has on only what is to stay. Returns what it removed. Raises ApiError."""
    wanted = (feed for feed in feeds(cluster) if feed.resource in (resources.NODES, resources.PODS))
    informers, removed = [Informer(client, feed, cluster.problems, 0) for feed in wanted], dict[str, None]()
    for _ in range(_PASSES):
        for informer in informers:
            await informer.list_once()
        if not (found := list(_leftovers(cluster, client))):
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

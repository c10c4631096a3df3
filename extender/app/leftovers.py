"""Takes back whatever a feature has left in the cluster, once it is switched off or its autoscaler has gone."""

import asyncio
import re

from cachetools import TTLCache

from extender.features.feature import Features, handlers
from extender.kube import objects, resources
from extender.kube.client import ApiError, Client, decode, ignoring
from extender.runtime.informer import Informer
from extender.runtime.pacing import paced
from extender.runtime.writes import Work, WriteQueue
from extender.state import Cluster

_INTERVAL = 1
_AGAIN_SECONDS = 3
_PASSES = 5
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def _leftovers(cluster: Cluster, client: Client) -> list[tuple[str, Work]]:
    return [one for feature in cluster[Features] for one in feature.leftovers(client)]


async def keep_clean(cluster: Cluster, client: Client, writes: WriteQueue) -> None:
    command = f"extender clean-up --scheduler-name {cluster.config.installation}"
    tried: TTLCache[str, bool] = TTLCache(50_000, _AGAIN_SECONDS)  # of two writes to one node, one may conflict

    async def remove() -> None:
        found = _leftovers(cluster, client)
        error = f"removing {found[0][0]}; without the rights for that, run `{command}`" if found else ""
        cluster.problems.note("Clean-up", "leftovers", error)
        for subject, work in (one for one in found if one[0] not in tried):
            tried[subject] = True
            writes.add("clean-up", subject, work)

    await paced(remove, _INTERVAL)


async def clean_up(cluster: Cluster, client: Client) -> list[str]:
    """For the command, with a config that has on only what is to stay. Returns what it removed. Raises ApiError."""
    wanted = (handler for handler in handlers(cluster) if handler.resource in (resources.NODES, resources.PODS))
    informers, removed = [Informer(client, handler, cluster.problems, 0) for handler in wanted], dict[str, None]()
    for _ in range(_PASSES):
        for informer in informers:
            await informer.list_once()
        if not (found := _leftovers(cluster, client)):
            return list(removed)
        for subject, work in found:
            with ignoring(404, 409):
                if write := await work() if callable(work) else work:
                    await client.send(*write)
                removed[subject] = None
        await asyncio.sleep(1)  # for a replica that is still stopping
    raise ApiError(0, f"{found[0][0]} keeps coming back, as a running extender puts it back; stop that first")


async def other_installations(cluster: Cluster, client: Client) -> list[str]:
    """After `clean_up`: the scheduler names under which there is more to remove. Raises ApiError."""
    nodes = [decode(raw, objects.Node) for raw in await client.items(resources.NODES.at())]
    found = {name for feature in cluster[Features] for name in feature.installations(nodes)}
    return sorted(filter(_NAME.fullmatch, found - {cluster.config.installation, cluster.config.scheduler_name}))

"""Publishes the SufficientIP condition on the nodes where nobody else does."""

import time
from functools import partial

from cachetools import TTLCache

from extender.features.ips.cni.terway import OUR_REASON
from extender.features.ips.columns import NodeIps
from extender.kube import objects
from extender.kube.client import Client, Write
from extender.kube.resources import NODES
from extender.runtime.pacing import in_slices, paced
from extender.runtime.writes import WriteQueue
from extender.state import Cluster

SUFFICIENT_IP = "SufficientIP"
_INTERVAL = 1
_REST_SECONDS = 5  # for one node, as each write makes kube-scheduler retry its Pending pods


class Conditions(dict[str, objects.Condition]):
    """By node, for those that have one."""

    def __init__(self, cluster: Cluster) -> None:
        cluster.node_set.subscribe(self._set_node)
        cluster.node_removed.subscribe(lambda name: self.pop(name, None))

    def _set_node(self, node: objects.Node, _now: float, _errors: list[str]) -> None:
        self.pop(node.metadata.name, None)
        if (condition := objects.condition(node.status.conditions, SUFFICIENT_IP)).type:
            self[node.metadata.name] = condition


def is_ours(cluster: Cluster, condition: objects.Condition) -> bool:
    return condition.reason == OUR_REASON and condition.message.startswith(f"{cluster.config.installation} ")


async def set_condition(cluster: Cluster, client: Client, name: str, is_sufficient: bool | None) -> Write | None:
    """None removes it. It lands only on the node as just read, so that it never replaces another writer's."""
    node = await client.get(NODES.at(name=name), objects.Node)
    current = objects.condition(node.status.conditions, SUFFICIENT_IP)
    if not (is_ours(cluster, current) if current.type else is_sufficient is not None):
        return None
    finding = "knows of no lack of pod IPs" if is_sufficient else "finds no free pod IP"
    condition = {
        "status": str(is_sufficient),
        "reason": OUR_REASON,
        "message": f"{cluster.config.installation} {finding}",
        "lastTransitionTime": objects.timestamp(time.time()),
    }
    change = {"type": SUFFICIENT_IP} | ({"$patch": "delete"} if is_sufficient is None else condition)
    patch = {"metadata": {"resourceVersion": node.metadata.resource_version}, "status": {"conditions": [change]}}
    return Write("patch", NODES.at(name=name, subresource="status"), patch)


async def keep_ip_conditions(cluster: Cluster, client: Client, writes: WriteQueue) -> None:
    nodes, ips = cluster.nodes, cluster[NodeIps]
    written: TTLCache[str, bool] = TTLCache(50_000, _REST_SECONDS)

    async def publish() -> None:
        exhausted = nodes.named(ips.exhausted())
        async for name in in_slices(nodes.named(nodes.present & ~nodes.virtual)):
            current, is_sufficient = cluster[Conditions].get(name), name not in exhausted
            is_due = current is None or (is_ours(cluster, current) and current.holds != is_sufficient)
            if is_due and name not in written:
                written[name] = True
                writes.add("ip-condition", name, partial(set_condition, cluster, client, name, is_sufficient))

    await paced(publish, _INTERVAL)

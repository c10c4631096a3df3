"""Writes our two marks on nodes: the IP taint, and the annotations that keep a node from being scaled down."""

from collections.abc import Awaitable, Callable
from functools import partial

from cachetools import TTLCache

from extender.features.autoscaling import metrics
from extender.features.autoscaling.marks import KEPT_BY, NodeMarks
from extender.kube.client import Client, Write
from extender.kube.nodes import node_patch, taint_patch
from extender.kube.objects import Json
from extender.moves.opt_outs import KEEPING, KEPT_WITH
from extender.runtime.writes import WriteQueue
from extender.state import Cluster

IP_TAINTS, KEPT = "ip-taint", "kept"
_AGAIN_SECONDS = 2


async def set_ip_taint(cluster: Cluster, client: Client, name: str, is_wanted: Callable[[str], bool]) -> Write | None:
    return await taint_patch(client, cluster[NodeMarks].own_taint, name, is_wanted)


async def set_kept(cluster: Cluster, client: Client, name: str, is_wanted: Callable[[str], bool]) -> Write | None:
    installation = cluster.config.installation

    def patch_for(node: Json) -> Json | None:
        annotations, change = node["metadata"].get("annotations", {}), dict[str, str | None]()
        if is_wanted(name) and KEPT_BY not in annotations:
            free = [key for key in KEEPING if key not in annotations]
            change = {KEPT_BY: installation, KEPT_WITH: ",".join(free), **dict.fromkeys(free, "true")}
        elif not is_wanted(name) and annotations.get(KEPT_BY) == installation:
            added = (key for key in KEEPING if key in annotations.get(KEPT_WITH, "").split(","))
            change = dict.fromkeys((KEPT_BY, KEPT_WITH, *added))
        return {"metadata": {"annotations": change}} if change else None

    return await node_patch(client, name, patch_for)


class Mark:
    """Keeps one of the two on the nodes that should have it."""

    def __init__(self, purpose: str, write: Callable[[str, Callable[[str], bool]], Awaitable[Write | None]]) -> None:
        self._purpose = purpose
        self._write = write
        self._wanted: set[str] = set()
        self._tried: TTLCache[tuple[str, bool], bool] = TTLCache(50_000, _AGAIN_SECONDS)

    def keep(self, wanted: set[str], marked: set[str], writes: WriteQueue) -> None:
        self._wanted = wanted
        metrics.MARKED_NODES.labels(self._purpose).set(len(marked))
        for name in sorted(wanted ^ marked):
            if (name, name in wanted) not in self._tried:
                self._tried[name, name in wanted] = True
                work = partial(self._write, name, lambda name: name in self._wanted)
                writes.add(self._purpose, name, work, urgent=self._purpose == IP_TAINTS)

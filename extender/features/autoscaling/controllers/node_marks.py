"""Writes our two marks on nodes: the IP taint, and the annotations that keep a node from being scaled down."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from cachetools import TTLCache

from extender.features.autoscaling import metrics
from extender.features.autoscaling.marks import KEPT_BY, NodeMarks
from extender.kube.client import Client, Write
from extender.kube.objects import Json
from extender.kube.resources import NODES
from extender.runtime.writes import WriteQueue
from extender.state import Cluster

IP_TAINTS, KEPT = "ip-taint", "kept"
_AGAIN_SECONDS = 2
_KEEPING = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"
_KEPT_WITH = "scheduler-extender/kept-with"  # those of the two that are ours, and not the user's own


async def _change(client: Client, name: str, patch_for: Callable[[Json], Json | None]) -> Write | None:
    """From the node as it is now, as taints are written whole."""
    node = await client.get(NODES.at(name=name), Json)
    if (patch := patch_for(node)) is None:
        return None
    patch.setdefault("metadata", {})["resourceVersion"] = node["metadata"]["resourceVersion"]
    return Write("patch", NODES.at(name=name), patch)


async def set_ip_taint(cluster: Cluster, client: Client, name: str, is_wanted: Callable[[str], bool]) -> Write | None:
    ours = msgspec.to_builtins(cluster[NodeMarks].own_taint)

    def patch_for(node: Json) -> Json | None:
        taints = node.get("spec", {}).get("taints", [])
        changed = [taint for taint in taints if taint != ours]
        if is_wanted(name):
            changed = taints if any(taint["key"] == ours["key"] for taint in taints) else [*taints, ours]
        return None if changed == taints else {"spec": {"taints": changed}}

    return await _change(client, name, patch_for)


async def set_kept(cluster: Cluster, client: Client, name: str, is_wanted: Callable[[str], bool]) -> Write | None:
    installation = cluster.config.installation

    def patch_for(node: Json) -> Json | None:
        annotations, change = node["metadata"].get("annotations", {}), dict[str, str | None]()
        if is_wanted(name) and KEPT_BY not in annotations:
            free = [key for key in _KEEPING if key not in annotations]
            change = {KEPT_BY: installation, _KEPT_WITH: ",".join(free), **dict.fromkeys(free, "true")}
        elif not is_wanted(name) and annotations.get(KEPT_BY) == installation:
            added = (key for key in _KEEPING if key in annotations.get(_KEPT_WITH, "").split(","))
            change = dict.fromkeys((KEPT_BY, _KEPT_WITH, *added))
        return {"metadata": {"annotations": change}} if change else None

    return await _change(client, name, patch_for)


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

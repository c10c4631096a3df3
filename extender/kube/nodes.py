"""Writes to one node."""

from collections.abc import Callable

import msgspec

from extender.kube.client import Client, Write
from extender.kube.objects import Json, Taint
from extender.kube.resources import NODES


async def node_patch(client: Client, name: str, patch_for: Callable[[Json], Json | None]) -> Write | None:
    """From the node as it is now, as taints are written whole."""
    node = await client.get(NODES.at(name=name), Json)
    if (patch := patch_for(node)) is None:
        return None
    patch.setdefault("metadata", {})["resourceVersion"] = node["metadata"]["resourceVersion"]
    return Write("patch", NODES.at(name=name), patch)


async def taint_patch(client: Client, taint: Taint, name: str, is_wanted: Callable[[str], bool]) -> Write | None:
    """A taint with that key and another value is another installation's, and stays."""
    ours = msgspec.to_builtins(taint)

    def patch_for(node: Json) -> Json | None:
        taints = node.get("spec", {}).get("taints", [])
        changed = [one for one in taints if one != ours]
        if is_wanted(name):
            changed = taints if any(one["key"] == taint.key for one in taints) else [*taints, ours]
        return None if changed == taints else {"spec": {"taints": changed}}

    return await node_patch(client, name, patch_for)

"""The IPs that a snapshot's nodes really have, and how much of that a scheduler could have known beforehand."""

from typing import NamedTuple

from msgspec.structs import replace

from extender.features.ips.limits import IpLimits
from extender.features.ips.noted import LIMIT_ANNOTATION
from extender.kube import objects
from extender.state import Cluster
from extender.tools.simulate.scenario.snapshot import Snapshot


class Supply(NamedTuple):
    """Of a node whose stated limit, if it has one, is not the whole truth."""

    pods: int
    is_hindsight: bool  # what the node says today, it said only once it had run out
    is_announced: bool  # and then by itself; otherwise only failing pods tell


def supplies_in(snapshot: Snapshot, cluster: Cluster) -> dict[str, Supply]:
    found = {}
    for name in sorted(snapshot.nodes):
        holders = sum(pod.needs_ip for pod in snapshot.running_on(name))
        has_run_out = any(pod in snapshot.without_ip for _, pod in snapshot.on_node.get(name, ()))
        _, limit = cluster[IpLimits].strictest(name) or (None, None)
        if limit and limit.is_shortage:
            found[name] = Supply(holders, is_hindsight=holders > 0, is_announced=True)
        elif limit and limit.basis.startswith("events,"):
            pods = holders if has_run_out else max(holders, limit.pods)
            found[name] = Supply(pods, is_hindsight=True, is_announced=False)
        elif (limit and holders > limit.pods) or (has_run_out and not (limit and holders == limit.pods)):
            found[name] = Supply(holders, is_hindsight=False, is_announced=False)
    return found


def before_it_ran_out(node: objects.Node, condition: str) -> objects.Node:
    annotations = {key: value for key, value in node.metadata.annotations.items() if key != LIMIT_ANNOTATION}
    conditions = tuple(one for one in node.status.conditions if one.type != condition)
    metadata, status = replace(node.metadata, annotations=annotations), replace(node.status, conditions=conditions)
    return replace(node, metadata=metadata, status=status)

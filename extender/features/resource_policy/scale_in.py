"""Deletion costs under a policy with shares or `balanceBy`: one for each place in the order of scale-in."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from extender.features.resource_policy.scale_in_order import Cell, evenly_over, order_of
from extender.state import Cluster, Pod, Policy
from extender.state.units.policy import FIRST_PLACE_COST
from extender.state.units.shares import ShareGroup


class ScaleInGroup(NamedTuple):
    """The pods that one controller sorts when it scales in."""

    policy: Policy
    share_group: ShareGroup


def scale_in_group_of(cluster: Cluster, pod: Pod) -> ScaleInGroup | None:
    policy = cluster.policies.governing(pod)
    return ScaleInGroup(policy, policy.share_group(pod)) if policy and policy.orders(pod) else None


def cells_of(cluster: Cluster, group: ScaleInGroup) -> dict[Pod, Cell]:
    (policy, share_group), nodes, cells = group, cluster.nodes, {}
    for pod in cluster.replicas.get(share_group.workload, ()) if share_group.workload else ():
        is_there = pod.node and nodes.present[pod.row] and not pod.terminating
        unit = cluster.policies.scale_in_unit(pod) if is_there else None
        if unit and unit.policy is policy and policy.share_group(pod) == share_group:
            labels = {} if nodes.virtual[pod.row] else nodes.details[pod.row].labels
            cells[pod] = Cell(labels.get(policy.spec.balance_by or "", ""), policy.share_holders[unit.position])
    return cells


def _written_cost(pod: Pod) -> int:
    text = pod.unit_annotations.cost or ""
    is_ours = pod.unit_annotations.unit_id and text.removeprefix("-").isdecimal() and len(text) < 12
    return int(text) if is_ours else FIRST_PLACE_COST + 1


def costs_of(policy: Policy, cells: Mapping[Pod, Cell], planned: Mapping[str, int]) -> dict[str, int]:
    """By UID. As many pods as possible keep the cost that was planned for them, or else the one that they have."""
    pods, holders = sorted(cells, key=lambda pod: (pod.created, pod.name)), dict[int, Pod]()
    for pod in pods:
        holders.setdefault(FIRST_PLACE_COST - planned.get(pod.uid, _written_cost(pod)), pod)
    present = {place: cells[pod] for place, pod in holders.items() if 0 <= place < len(pods)}
    places_of, pods_of = defaultdict[Cell, list[int]](list), defaultdict[Cell, list[Pod]](list)
    for place, cell in sorted(order_of(Counter(cells.values()), policy.spec.units, present).items()):
        places_of[cell].append(place)
    for pod in pods:
        pods_of[cells[pod]].append(pod)
    costs: dict[str, int] = {}
    for cell, places in places_of.items():
        held = {place: holders[place] for place in places if present.get(place) == cell}
        costs |= {pod.uid: FIRST_PLACE_COST - place for pod, place in _assigned(pods_of[cell], places, held).items()}
    return costs


def _assigned(pods: list[Pod], places: list[int], holders: Mapping[int, Pod]) -> dict[Pod, int]:
    """Within one cell. With costs that all differ, a ReplicaSet no longer looks at which pods share a node."""
    present = {place: pod.node for place, pod in holders.items()}
    assigned, free = {}, defaultdict[str, list[int]](list)
    for place, node in sorted(evenly_over(places, Counter(pod.node for pod in pods), present).items(), reverse=True):
        if present.get(place) == node:
            assigned[holders[place]] = place
        else:
            free[node].append(place)
    return assigned | {pod: free[pod.node].pop() for pod in pods if pod not in assigned}

"""The pods by which a unit is above its cap, as when a policy arrives or is edited. They go first in a scale-in."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from extender.state import ZONE_LABEL, Nodes, Pod, Policy, Unit
from extender.state.units.policy import Tally, has_its_cost_read


def surplus_of(nodes: Nodes, policy: Policy) -> set[Pod]:
    return {pod for unit, tally in policy.tallies() for pod in _beyond_caps(nodes, policy, unit, tally)}


def _beyond_caps(nodes: Nodes, policy: Policy, unit: Unit, tally: Tally) -> Iterator[Pod]:
    excess = Counter({resource: tally.requests[resource] - cap for resource, cap in unit.resource_caps.items()})
    if unit.count is not None:
        excess["pods"] = max(excess["pods"], len(tally.pods) - unit.count)
    if not +excess:
        return
    for pod in (pod for pod in tally.pods if pod.terminating):
        excess.subtract(pod.resources.requests)
    able = (pod for pod in tally.pods if has_its_cost_read(pod) and not pod.terminating)
    for pod in reversed(_evenly(nodes, policy, able)):
        if any(pod.resources.requests.get(resource) for resource in +excess):
            excess.subtract(pod.resources.requests)
            yield pod


def _evenly(nodes: Nodes, policy: Policy, pods: Iterable[Pod]) -> list[Pod]:
    """In an order whose every prefix is even over the workloads, then over their zones, then over their nodes."""
    label = policy.spec.balance_by or ZONE_LABEL
    order = _dealt(sorted(pods, key=lambda pod: (pod.created, pod.name)), lambda pod: (pod.peers, pod.row))
    order = _dealt(order, lambda pod: (pod.peers, nodes.details[pod.row].labels.get(label)))
    return _dealt(order, lambda pod: pod.peers)


def _dealt(pods: list[Pod], pile_of: Callable[[Pod], Hashable]) -> list[Pod]:
    """The first of each pile, then the second of each, and so on."""
    depths = defaultdict[Hashable, Iterator[int]](itertools.count)
    return sorted(pods, key=lambda pod: next(depths[pile_of(pod)]))

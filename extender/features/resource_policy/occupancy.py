"""How full each unit of a policy is, over all its workloads, for its status and the metrics."""

from collections import Counter
from typing import NamedTuple

from extender.state import Policy


class Waiting(NamedTuple):
    by_unit: list[int]
    without_room: int


def pods_in(policy: Policy, index: int) -> int:
    return len(policy.members[index]) - policy.terminating[index]


def cap_of(policy: Policy, index: int) -> int | None:
    """In pods. A share is summed over the workloads, and a count over the groups of matchLabelKeys."""
    unit = policy.spec.units[index]
    if unit.share is not None:
        return sum(map(unit.share_of, policy.census.sizes()))
    return None if unit.count is None else unit.count * max(len(policy.groups()), 1)


def waiting_in(policy: Policy) -> Waiting:
    """Each pod counts for the first unit that would have a place left for it."""
    counts = Counter[int | None]()
    trial = policy.without_reserved() if policy.waiting else policy
    for pod in policy.waiting:
        index = next((unit.position for unit in policy.units if trial.has_room(unit.position, pod)), None)
        counts[index] += 1
        if index is not None and policy.spec.units[index].is_capped:
            trial.count_reservation(index, pod, 1)
    return Waiting([counts[unit.position] for unit in policy.units], counts[None])

"""Which of kube-scheduler's preemption candidates the pod could really use."""

from collections.abc import Sequence

import numpy as np

from extender.cluster.claims import LIKELY
from extender.cluster.pods import Pod
from extender.placement.case import Case
from extender.placement.rules import cache
from extender.placement.rules.policy import must_wait, unit_verdicts
from extender.placement.verdict import Verdict


def worth_preempting(case: Case, victims: Sequence[Sequence[Pod]], unit_limit: int | None) -> list[int]:
    """Indexes into the offer, all in one unit before `unit_limit`. Load is no bar, as its thresholds relax."""
    cluster, pod, rows = case.cluster, case.pod, case.rows
    verdicts = np.zeros(len(rows), np.uint8)
    if pod.needs_ip:
        nodes = cluster.nodes
        freed = np.array([sum(victim.needs_ip for victim in on_node) for on_node in victims], np.int64)
        free = nodes.ip_capacity[rows] - nodes.ips_used[rows] - cluster.claims.ips[rows, LIKELY] + freed
        verdicts[(free <= 0) | nodes.ip_shortage[rows]] = Verdict.NO_IP
    cache.judge(case, cache.needs_of(cluster, pod), verdicts)
    policy = cluster.policies.governing(pod)
    if unit_limit == 0 or (policy and policy.missing_labels(pod)):
        return []
    if policy is None:
        return [int(offer) for offer in np.flatnonzero(verdicts == 0)]
    for position, seat in enumerate(policy.seats[:unit_limit]):
        usable = np.flatnonzero(unit_verdicts(case, seat, verdicts) == 0).tolist()
        if kept := [offer for offer in usable if policy.has_room(position, pod, without=victims[offer])]:
            return kept
        if must_wait(seat, pod, policy.has_room(position, pod), case.now):
            break
    return []

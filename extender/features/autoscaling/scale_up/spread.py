"""Where a DoNotSchedule spread will let the waiting pods go, one after another."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from extender.base.jit import Mask
from extender.kube.objects import SpreadConstraint
from extender.kube.selectors import selects
from extender.scheduling import SchedulingContext, evaluate, fit
from extender.scheduling.neighbours import Neighbours
from extender.state import HOSTNAME_LABEL, Cluster, Pod


def _counts(cluster: Cluster, pod: Pod, constraint: SpreadConstraint) -> dict[str, int]:
    """By the domains that kube-scheduler counts, with the pods that are on their way."""
    nodes, neighbours = cluster.nodes, Neighbours(cluster, pod, list(cluster.reservations.open.values()), ())
    counted, in_domain = neighbours.census(constraint, ~fit.unselected(nodes, pod.spec), ~fit.barred(nodes, pod.spec))
    rows, values = np.flatnonzero(counted), nodes.labels.values.get(constraint.topology_key, {})
    domains, first = np.unique(nodes.labels.codes(constraint.topology_key)[rows], return_index=True)
    return {values[row]: int(in_domain[domain]) for domain, row in zip(domains, rows[first].tolist(), strict=True)}


def _fewest(counts: dict[str, int], constraint: SpreadConstraint) -> int:
    return min(counts.values()) if len(counts) >= max(constraint.min_domains, 1) else 0


def most_on_a_new_node(cluster: Cluster, pod: Pod, by_hostname: SpreadConstraint) -> int:
    return by_hostname.max_skew + _fewest(_counts(cluster, pod, by_hostname), by_hostname)


def is_held_back(cluster: Cluster, pod: Pod, now: float) -> bool:
    """Whether a spread over hostnames is all that keeps the pod from some node, and it has no other."""
    if not any(one.topology_key == HOSTNAME_LABEL for one in pod.spec.hard_spread):
        return False
    fitting, skewed = cluster.nodes.present.copy(), np.zeros_like(cluster.nodes.present)
    for reason, refused in fit.objections(cluster, pod):
        if reason == fit.SKEWED:
            skewed |= refused
        else:
            fitting &= ~refused
    rows = np.flatnonzero(fitting & ~skewed)
    return bool((fitting & skewed).any()) and evaluate(SchedulingContext(cluster, pod, rows, now)).is_rejected


class Domains:
    """The zones, or the like, among which stand-ins are dealt out. The domain "" leaves it to the autoscaler."""

    def __init__(self, cluster: Cluster, pod: Pod, is_allowed: Callable[[str, str], bool]) -> None:
        self._nodes = cluster.nodes
        self._constraint = next((one for one in pod.spec.hard_spread if one.topology_key != HOSTNAME_LABEL), None)
        self.key, self._known, self._counts, self._step = "", list[str](), dict[str, int](), False
        if one := self._constraint:
            self.key, self._counts = one.topology_key, _counts(cluster, pod, one)
            self._step = (selector := one.selector_for(pod.labels)) is not None and selects(selector, pod.labels)
            enough, everywhere = max(one.min_domains, 2), cluster.nodes.labels.values.get(self.key, {}).values()
            known = set(self._counts if len(self._counts) >= enough else everywhere)
            if len(known) >= enough:  # with fewer, the autoscaler may well know of more
                self._known = sorted(value for value in known if is_allowed(self.key, value))

    def _is_open(self, domain: str) -> bool:
        one = self._constraint
        return not one or self._counts.get(domain, 0) + self._step - _fewest(self._counts, one) <= one.max_skew

    def open_nodes(self) -> Mask:
        """Those that the spread lets the next pod take."""
        if not self._constraint:
            return self._nodes.present
        return self._nodes.labels.where(self.key, lambda value: value is not None and self._is_open(value))

    def next(self, asked: Counter[str]) -> list[str]:
        """For the next pod, the best first. `asked` has the stand-ins that are there already, so that they can stay."""
        if not self._known or asked[""] > 0:
            return [""]
        self._known = sorted({*self._known, *+asked})  # one whose first node is on its way is no domain yet
        allowed = [domain for domain in self._known if self._is_open(domain)]
        return sorted(allowed, key=lambda domain: (self._counts.get(domain, 0), -asked[domain]))

    def take(self, domain: str) -> None:
        if domain:
            self._counts[domain] = self._counts.get(domain, 0) + self._step

"""kube-scheduler's plugins that turn on other pods, beyond the filters in `scheduling/fit.py`."""

from collections.abc import Iterator

import numpy as np

from extender.base.jit import Ints, Mask
from extender.scheduling import fit
from extender.state import HOSTNAME_LABEL, Cluster, Nodes, Pod
from extender.tools.simulate.model.census import Census, Query, host_ports, weighted_terms

PORT_TAKEN = "node(s) had no free host port for the pod"
ALONE = "node(s) did not meet the pod's affinity"


def _in_domain(nodes: Nodes, key: str, pods: Ints) -> Ints:
    """For each row, how many of the pods share its value of the label. `pods` has a row for each."""
    domains = nodes.labels.codes(key)
    counts = np.bincount(domains[pods], minlength=domains.max() + 1)
    counts[0] = 0  # the nodes without the label are no domain
    return counts[domains]


def objections(nodes: Nodes, census: Census, pod: Pod) -> Iterator[tuple[str, Mask]]:
    """NodePorts, and InterPodAffinity's required affinity."""
    for port in host_ports(pod.spec):
        yield PORT_TAKEN, np.bincount(census.holding(port), minlength=nodes.capacity) > 0
    if terms := pod.spec.affinity.pod_affinity.required:
        queries = [census.query_of(term, pod.namespace) for term in terms]
        partners = census.matching(*queries)
        near = np.array([_in_domain(nodes, term.topology_key, partners) > 0 for term in terms])
        if not near.any() and all(query.matches(pod.namespace, pod.labels) for query in queries):
            # The first of some pods that want each other may go to any domain.
            near = np.array([nodes.labels.codes(term.topology_key) > 0 for term in terms])
        yield ALONE, np.asarray(~near.all(axis=0))


def feasible_rows(cluster: Cluster, census: Census | None, pod: Pod) -> Ints:
    rows = fit.feasible_rows(cluster, pod)
    for _, rejected in objections(cluster.nodes, census, pod) if census else ():
        rows = rows[~rejected[rows]]
    return rows


def affinity_scores(nodes: Nodes, census: Census, pod: Pod, rows: Ints) -> Ints:
    """InterPodAffinity, from 0 to 100: the pod's wishes about others, and theirs about it."""
    own = ((wish, census.matching(wish.query)) for wish in census.wishes_of(pod.namespace, weighted_terms(pod.spec)))
    points = np.zeros(len(rows), np.int64)
    for wish, others in (*own, *census.wishes_about(pod)):
        points += wish.weight * _in_domain(nodes, wish.topology_key, others)[rows]
    points -= points.min()
    return (100 * (points / max(points.max(), 1))).astype(np.int64)


def spread_scores(nodes: Nodes, census: Census, pod: Pod, rows: Ints) -> Ints:
    """PodTopologySpread, from 0 to 100, for the pod's own ScheduleAnyway constraints."""
    spec, scores = pod.spec, np.zeros(len(rows), np.int64)
    constraints = [one for one in spec.topology_spread_constraints if one.when_unsatisfiable == "ScheduleAnyway"]
    if not constraints:
        return scores
    labelled = np.all([nodes.labels.codes(one.topology_key) > 0 for one in constraints], axis=0)
    if len(scored := rows[labelled[rows]]) == 0:
        return scores
    crowding = np.zeros(len(scored))
    for one in constraints:
        selector = one.selector_for(pod.labels)
        query = Query.of(selector, (pod.namespace,)) if selector else None
        others = census.matching(query) if query and query.requirements else np.zeros(0, np.int64)
        counted = labelled & ~fit.unselected(nodes, spec) if one.node_affinity_policy == "Honor" else labelled
        counted = counted & ~fit.barred(nodes, spec) if one.node_taints_policy == "Honor" else counted
        domains = scored if one.topology_key == HOSTNAME_LABEL else nodes.labels.codes(one.topology_key)[scored]
        weight = np.log(np.count_nonzero(np.bincount(domains)) + 2)
        crowding += _in_domain(nodes, one.topology_key, others[counted[others]])[scored] * weight + one.max_skew - 1
    rounded = (crowding + 0.5).astype(np.int64)
    most, least = rounded.max(), rounded.min()
    scores[labelled[rows]] = 100 * (most + least - rounded) // most if most else 100
    return scores

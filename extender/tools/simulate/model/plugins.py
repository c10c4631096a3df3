"""kube-scheduler's filters beyond those in `scheduling/fit.py`: NodePorts, and required pod affinity."""

from array import array
from collections.abc import Iterator

import numpy as np

from extender.base.jit import Ints, Mask
from extender.kube.objects import PodSpec
from extender.kube.selectors import matches
from extender.scheduling import SchedulingContext, fit
from extender.scheduling.scorers.pod_affinity import selected_by
from extender.state import Cluster, Pod
from extender.state.nodes.rows import count_row

PORT_TAKEN = "node(s) had no free host port for the pod"
ALONE = "node(s) did not meet the pod's affinity"


def _host_ports(spec: PodSpec) -> set[int]:
    lasting = (*(spec.containers or ()), *(one for one in spec.init_containers if one.is_sidecar))
    return {port.host_port for container in lasting for port in container.ports if port.host_port}


class HostPorts(dict[int, "array[int]"]):
    """The rows on which each is taken."""

    def count(self, pod: Pod, spec: PodSpec, sign: int) -> None:
        for port in _host_ports(spec):
            count_row(self, port, pod.row, sign)


def objections(cluster: Cluster, ports: HostPorts, pod: Pod) -> Iterator[tuple[str, Mask]]:
    nodes = cluster.nodes
    for port in _host_ports(pod.spec):
        yield PORT_TAKEN, np.isin(np.arange(nodes.capacity), ports.get(port, ()))
    if required := pod.spec.affinity.pod_affinity.required:
        terms = [term for term in pod.affinity_terms if term.weight is None]
        if len(terms) < len(required):  # one selects no pod
            yield ALONE, np.ones(nodes.capacity, np.bool_)
            return
        partners = selected_by(SchedulingContext(cluster, pod, np.zeros(0, np.int64), 0), *terms) > 0
        near = np.array([nodes.labels.sharing(term.topology_key, partners) for term in terms])
        is_its_own = (
            matches(one.selector, pod.labels) and one.covers(pod.namespace, cluster.namespaces) for one in terms
        )
        if not near.any() and all(is_its_own):  # the first of some pods that want each other may go to any domain
            near = np.array([nodes.labels.codes(term.topology_key) > 0 for term in terms])
        yield ALONE, np.asarray(~near.all(axis=0))


def feasible_rows(cluster: Cluster, ports: HostPorts, pod: Pod) -> Ints:
    rows = fit.feasible_rows(cluster, pod)
    for _, rejected in objections(cluster, ports, pod):
        rows = rows[~rejected[rows]]
    return rows

"""How a snapshot came about, for a replay: when its nodes joined, when its pods came, and which pods cannot move."""

import numpy as np

from extender.kube import objects
from extender.scheduling import fit
from extender.state import Cluster, Pod
from extender.tools.manifests import Found
from extender.tools.simulate.scenario.scenario import Readings
from extender.tools.simulate.scenario.snapshot import Snapshot

HAS_A_VOLUME = "their volumes may be tied to a node or a zone"
HAS_A_CLAIM = "their resource claims may be tied to some nodes"
IS_SHUT_OUT = "their node is cordoned or no longer accepts them"

_MOST_READINGS = 360  # a longer history is squeezed, which leaves schedulers fewer readings and never more


def tie_of(cluster: Cluster, found: Found) -> str | None:
    """What may limit the pod to nodes that the files do not name."""
    if fit.has_own_volumes(cluster, found.pod.namespace, found.source.spec):
        return HAS_A_VOLUME
    return HAS_A_CLAIM if found.source.spec.resource_claims else None


def reason_to_stay(cluster: Cluster, found: Found) -> str | None:
    """For a bound pod that is not tied to its node by its owner."""
    spec, pod = found.source.spec, found.pod
    if tie := tie_of(cluster, found):
        return tie
    row = cluster.nodes.row_of[pod.node]
    return IS_SHUT_OUT if fit.barred(cluster.nodes, spec)[row] or fit.unselected(cluster.nodes, spec)[row] else None


class History:
    """Times are seconds from the first arrival. The figures are taken from `length` on."""

    def __init__(
        self, snapshot: Snapshot, moving: list[Pod], nodes: dict[str, objects.Node], window: float, readings: Readings
    ) -> None:
        placed = sorted((pod for pod in moving if pod.node), key=lambda pod: pod.placed_at)
        moments = np.unique([pod.placed_at for pod in placed])
        # Once the load window has filled, a longer pause tells no scheduler anything new.
        pauses = np.minimum(np.diff(moments), window + readings.interval + readings.delay)
        pauses *= min(1, _MOST_READINGS * readings.interval / max(pauses.sum(), 1))
        times = np.concatenate(([0], pauses.cumsum())).tolist()
        self.length: float = times[-1]
        self.arrivals = {pod: times[np.searchsorted(moments, pod.placed_at)] for pod in placed}
        # However old it is, a pod that still waits has taken no other pod's room.
        self.arrivals |= {pod: self.length for pod in moving if not pod.node}
        self.joins: dict[float, list[str]] = {}  # the nodes that were not there from the start
        for name, node in nodes.items():
            first_pod = (pod.placed_at for _, pod in snapshot.on_node.get(name, ()))
            joined = min([objects.epoch(node.metadata.creation_timestamp), *first_pod])
            if earlier := int(np.searchsorted(moments, joined)):
                self.joins.setdefault(times[min(earlier, len(times) - 1)], []).append(name)
        self.length += bool(self.length)  # so that the last arrivals come before the first figures

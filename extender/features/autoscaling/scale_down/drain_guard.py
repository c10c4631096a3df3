"""Which nodes an autoscaler must keep: it would take their pods to fit where we would reject them."""

from collections import Counter
from typing import Self

from extender.base.jit import Floats, Ints, Mask
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.marks import NodeMarks
from extender.features.autoscaling.scale_down.simulation import ScaleDownSimulation, is_our_concern
from extender.features.ips.columns import NodeIps
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import Scorer
from extender.state import NO_LIMIT, UNKNOWN, Cluster, Pod, Workload

_SETTLING_SECONDS = 900  # a pod that replaces a drained one is left in peace for this long
_DRAIN_SECONDS = 300  # for a drain that began while its node was unneeded
_FIRST_TURN_SECONDS = 1200  # twice what Cluster Autoscaler takes by default


class DrainGuard:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._nodes, self._ips, self._marks = cluster.nodes, cluster[NodeIps], cluster[NodeMarks]
        self._unneeded_since: dict[str, float] = {}
        # Nodes with a pod that kube-scheduler would offer a node, and we reject. The last leader's, until simulated.
        self._misleading = self._nodes.named(self._marks.kept)
        self._exposed: dict[str, tuple[Pod, float]] = {}  # by UID: the pods of unneeded nodes, and when they last were
        self._drained_at: dict[Workload, float] = {}
        self._turns_missed: Counter[str] = Counter()

    def _steered(self) -> Mask:
        """The nodes that a cheaper or a shared one could not simply replace: for their unit, a cache, or their IPs."""
        cluster, nodes, ips = self._cluster, self._nodes, self._ips
        # Where maxPods is no higher, it tells the autoscaler all that it needs.
        is_scarce = ips.capacity - ips.used < nodes.allocatable["pods"] - nodes.requested["pods"]
        steered: Mask = is_scarce & (ips.used > nodes.fullness() * ips.capacity)
        for pods in (cluster.policies.unit_of, cluster[Autoscalers].cache_users):
            steered[[pod.row for pod in pods if pod.is_reschedulable and is_our_concern(cluster, pod)]] = True
        return steered | nodes.mask_of(self._misleading) | self._marks.tainted

    def _occupied(self) -> Mask:
        cluster, nodes = self._cluster, self._nodes
        occupied = nodes.reschedulable > 0
        if cluster[Autoscalers].are_detected:
            occupied[:] = False
            occupied[[nodes.row_of[name] for name in cluster[Autoscalers].hosts_of(cluster.schedulers)]] = True
        return nodes.present & ~nodes.virtual & occupied

    def kept(self, now: float) -> set[str]:
        nodes, settled_by = self._nodes, now - self._cluster.config[AutoscalingConfig].grace
        unneeded = {name for name, since in self._unneeded_since.items() if since <= settled_by}
        return nodes.named(self._steered() & self._occupied()) - unneeded

    def start_simulation(self, now: float) -> ScaleDownSimulation:
        cluster, nodes, ips = self._cluster, self._nodes, self._ips
        self._note_drains(now)
        self._note_missed_turns(now)
        # Where IPs are limited, any pod may find none on the nodes that look fit for it.
        has_limits = (ips.shortage | (ips.capacity < NO_LIMIT))[nodes.present].any()
        worth_trying = self._occupied() & (self._steered() | has_limits)
        unsettled = {
            pod.node
            for workload, drained_at in self._drained_at.items()
            for pod in cluster.replicas.get(workload, ())
            if pod.created >= int(drained_at)
        }
        fullness = nodes.fullness().tolist()

        def order(name: str) -> tuple[int, bool, float]:
            # Those that were unneeded come early, or the autoscaler's own wait would start afresh each time.
            return self._turns_missed[name], name not in self._unneeded_since, fullness[nodes.row_of[name]]

        return ScaleDownSimulation(cluster, sorted(sorted(nodes.named(worth_trying) - unsettled), key=order), now)

    def _note_drains(self, now: float) -> None:
        departing, row_of = self._nodes.departing(), self._nodes.row_of
        for uid, (pod, seen_at) in list(self._exposed.items()):
            current = self._cluster.pods.get(uid)
            has_left = current is None or current.terminating
            if has_left and pod.workload and departing[row_of.get(pod.node, UNKNOWN)]:
                self._drained_at[pod.workload] = max(seen_at, self._drained_at.get(pod.workload, 0))
            if has_left or now > seen_at + _DRAIN_SECONDS:
                del self._exposed[uid]
        self._drained_at = {workload: at for workload, at in self._drained_at.items() if now < at + _SETTLING_SECONDS}

    def _note_missed_turns(self, now: float) -> None:
        """A node that the autoscaler will not remove, whatever the cause, must not keep others for its pods' sake."""
        for name in self._turns_missed.keys() - self._nodes.row_of.keys():
            del self._turns_missed[name]
        for name, since in self._unneeded_since.items():
            if now >= since + _FIRST_TURN_SECONDS * 2 ** self._turns_missed[name]:
                self._turns_missed[name] += 1

    def finish(self, simulation: ScaleDownSimulation, now: float) -> None:
        nodes = self._nodes
        self._unneeded_since = {name: self._unneeded_since.get(name, now) for name in simulation.unneeded}
        self._misleading = (self._misleading - simulation.tried) & nodes.named(self._occupied()) | simulation.misleading
        self._exposed |= {pod.uid: (pod, simulation.plan.now) for pod in simulation.plan.leaving}
        # The last pods of a node that is drained may yet have to be replaced.
        self._marks.unneeded[:] = self._marks.unneeded & nodes.departing() | nodes.mask_of(simulation.unneeded)


class UnneededNodes(Scorer, frozen=True):
    """While one is drained, the other unneeded nodes come last: a replacement there would keep them from going."""

    name = "scale-down"
    shuns = True

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        if not context.cluster[Autoscalers].are_steered:
            return None
        return cls() if (context.cluster[NodeMarks].unneeded & context.cluster.nodes.departing()).any() else None

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        costs[:] = context.cluster[NodeMarks].unneeded.take(rows)

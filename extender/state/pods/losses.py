"""The workloads that have lately lost a pod with its node, as when spot capacity is taken back."""

from cachetools import LRUCache

from extender.state.nodes.nodes import DRAIN_TAINTS, Nodes
from extender.state.pods.pods import Pod, Workload

_REPLACED_WITHIN = 30  # seconds
_DOWN_TAINTS = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
_GOING = [f"NoSchedule {key}" for key in (*DRAIN_TAINTS, *_DOWN_TAINTS, "cloud.google.com/impending-node-termination")]


class Losses:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._latest: LRUCache[Workload, float] = LRUCache(10_000)

    def is_lost(self, pod: Pod) -> bool:
        """Whether the node of this bound pod is gone, down or being drained."""
        return not self._nodes.present[pod.row] or not self._nodes.details[pod.row].taints.keys().isdisjoint(_GOING)

    def note(self, pod: Pod, now: float) -> None:
        """The bound pod has begun to terminate, or has gone."""
        if pod.workload and pod.peers and self.is_lost(pod):
            self._latest[pod.workload] = now

    def is_replacement(self, pod: Pod) -> bool:
        """Nothing ties it to the pod that was lost, so any replica counts that was waiting then, or came soon after."""
        lost_at = self._latest.get(pod.workload) if pod.workload else None
        return lost_at is not None and pod.created <= lost_at + _REPLACED_WITHIN

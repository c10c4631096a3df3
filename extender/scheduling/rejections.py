"""What is remembered of the pods that filter has rejected."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from cachetools import LRUCache

from extender.base.jit import Ints
from extender.scheduling import fit
from extender.scheduling.context import History
from extender.scheduling.status import STATUSES
from extender.state import SAMPLED_SUFFIX, UNKNOWN, Cluster, Pod

MOST_REMEMBERED = 20_000
NO_HISTORY = History()


@lru_cache(maxsize=1024)
def _names_our_reason(message: str) -> bool:
    return any(status.reason in message for status in STATUSES.values())


def is_rejected_by_us(pod: Pod) -> bool:
    """By what kube-scheduler last wrote on it, so it holds for any replica."""
    return pod.pending is not None and _names_our_reason(pod.pending.unschedulable_message)


@dataclass(slots=True)
class Rejection:
    pod: Pod
    feasible_bits: bytes  # a bit a row, as thousands of rejected pods may each have been offered thousands of nodes
    rows_version: int
    at: float
    history: History = NO_HISTORY
    preempt_before: int | None = None  # preemption may only serve the units before this one
    patient_since: float | None = None  # when we first kept it from preempting, as room was on its way
    lacks_nodes: bool = False  # it was offered nodes that we had not seen


class Rejections:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.by_uid: dict[str, Rejection] = {}  # the oldest first
        self.version = 0  # rises with each rejection
        self._shared_bits: LRUCache[bytes, bytes] = LRUCache(64)

    def remember(self, pod: Pod, rows: Ints, now: float) -> Rejection:
        offered = np.zeros(self._cluster.rows.capacity, np.bool_)
        offered[rows] = True
        bits, earlier = np.packbits(offered).tobytes(), self.by_uid.pop(pod.uid, None)
        rejection = Rejection(pod, self._shared_bits.setdefault(bits, bits), self._cluster.rows.version, now)
        rejection.patient_since = earlier.patient_since if earlier else None
        rejection.lacks_nodes = bool(offered[UNKNOWN])
        self.by_uid[pod.uid] = rejection
        self.version += 1
        if len(self.by_uid) > MOST_REMEMBERED:
            del self.by_uid[next(iter(self.by_uid))]
        return rejection

    def feasible_of(self, rejection: Rejection) -> Ints:
        """The rows that the pod was offered, but for those that no longer stand for the same node."""
        rows = np.flatnonzero(np.unpackbits(np.frombuffer(rejection.feasible_bits, np.uint8)))
        return rows[self._cluster.rows.changed_in[rows] <= rejection.rows_version]

    def next_feasible(self, rejection: Rejection) -> Ints:
        """What kube-scheduler may offer the pod next. A sample is another one each time."""
        known = self.feasible_of(rejection)
        known = known[~fit.barred(self._cluster.nodes, rejection.pod.spec)[known]]  # as by a cordon since then
        if not (rejection.lacks_nodes or rejection.pod.scheduler.endswith(SAMPLED_SUFFIX)):
            return known
        return np.union1d(known[known != UNKNOWN], fit.feasible_rows(self._cluster, rejection.pod))

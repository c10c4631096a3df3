"""One move of a pod."""

from dataclasses import dataclass

from extender.moves.machine import Phase
from extender.moves.release import Release
from extender.state import Pod, Workload

AWAIT_SECONDS = 600  # a StatefulSet makes the replacement only once the old pod has shut down
_CLOCK_SLACK = 5  # creation times come from the API server, in whole seconds


@dataclass(slots=True, eq=False)
class Move:
    workload: Workload
    uid: str  # of the old pod
    source: str
    destination: str
    load: tuple[float, float]
    at: float
    changed_at: float = 0.0  # the later of the old pod's end and the new one's binding
    bystanders: frozenset[str] = frozenset()  # UIDs of replicas from just before it, too new to rule out by their age
    # The record in an event holds only the fields above.
    reason: str = ""  # of that event
    back_off: float = 0.0  # after a refusal
    phase: Phase = Phase.PLANNED
    replacement: str = ""  # its UID, once it is bound
    release: Release | None = None  # if the replacement comes first
    available_since: float | None = None
    undone_because: str = ""

    @classmethod
    def of(cls, pod: Pod, release: Release) -> "Move":
        assert pod.workload
        move = cls(pod.workload, pod.uid, pod.node, release.destination, release.load, release.at)
        move.bystanders, move.reason, move.release = release.bystanders, release.reason, release
        return move

    def may_have_made(self, pod: Pod) -> bool:
        """Nothing ties a replacement to the pod that it replaces, so any new replica counts as one."""
        is_new = pod.uid != self.uid and pod.uid not in self.bystanders
        until = max(self.at + AWAIT_SECONDS, self.release.deadline if self.release else 0)
        return is_new and self.at - _CLOCK_SLACK <= pod.created <= until

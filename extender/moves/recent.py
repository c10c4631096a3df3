"""Recent evictions of ours: where each replacement should go, and when the move was over."""

from dataclasses import dataclass

from extender.state.pods.pods import Pod, Workload

AWAIT_SECONDS = 600  # a StatefulSet makes the replacement only once the old pod has shut down
_CLOCK_SLACK = 5  # creation times come from the API server, in whole seconds


@dataclass(slots=True, eq=False)
class Move:
    workload: Workload
    uid: str  # of the evicted pod
    source: str
    destination: str
    load: tuple[float, float]
    at: float
    changed_at: float = 0.0  # the later of the old pod's end and the new one's binding
    bystanders: frozenset[str] = frozenset()  # UIDs of replicas from just before it, too new to rule out by their age

    def may_have_made(self, pod: Pod) -> bool:
        """Nothing ties a replacement to the pod that it replaces, so any new replica counts as one."""
        is_new = pod.uid != self.uid and pod.uid not in self.bystanders
        return is_new and self.at - _CLOCK_SLACK <= pod.created <= self.at + AWAIT_SECONDS


class Moves:
    def __init__(self, kept_for: float) -> None:
        self._kept_for = kept_for + AWAIT_SECONDS
        self.recent: dict[Workload, list[Move]] = {}
        self.awaited: dict[Workload, list[Move]] = {}  # those whose replacement is not bound yet

    def add(self, move: Move) -> None:
        for table in (self.recent, self.awaited):
            table.setdefault(move.workload, []).append(move)

    def cancel(self, move: Move) -> None:
        for table in (self.recent, self.awaited):
            _discard(table, move)

    def awaiting(self, pod: Pod) -> list[Move]:
        """The moves of which the pod could be the replacement."""
        return [move for move in self.awaited.get(pod.workload, ()) if move.may_have_made(pod)] if pod.workload else []

    def land(self, pod: Pod, now: float) -> None:
        if self.awaited and (awaited := self.awaiting(pod)):
            move = min(awaited, key=lambda move: move.destination != pod.node)
            move.destination, move.changed_at = pod.node, now
            _discard(self.awaited, move)

    def depart(self, pod: Pod, now: float) -> None:
        for move in self.recent.get(pod.workload, ()) if pod.workload else ():
            if move.uid == pod.uid:
                move.changed_at = now

    def advance(self, now: float) -> None:
        for table, seconds in ((self.awaited, AWAIT_SECONDS), (self.recent, self._kept_for)):
            for move in [move for moves in table.values() for move in moves if move.at + seconds <= now]:
                _discard(table, move)


def _discard(table: dict[Workload, list[Move]], move: Move) -> None:
    if others := [one for one in table.pop(move.workload, ()) if one is not move]:
        table[move.workload] = others

"""Recent evictions of ours: where each replacement should go, and when the move was over."""

from collections.abc import Iterator
from dataclasses import dataclass

from extender.moves.config import MovesConfig
from extender.moves.destination import PlannedDestination
from extender.moves.machine import AWAITING, Action, Phase, Seen, step
from extender.scheduling import Plugin
from extender.state import UNKNOWN, Cluster, Pod, UsageConfig, Workload

AWAIT_SECONDS = 600  # a StatefulSet makes the replacement only once the old pod has shut down
_DOUBT_SECONDS = 70  # by then the API server has dropped a request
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
    # The record of a move holds only the fields above.
    reason: str = ""  # of its event
    back_off: float = 0.0  # after a refusal
    phase: Phase = Phase.PLANNED
    is_replaced: bool = False

    def may_have_made(self, pod: Pod) -> bool:
        """Nothing ties a replacement to the pod that it replaces, so any new replica counts as one."""
        is_new = pod.uid != self.uid and pod.uid not in self.bystanders
        return is_new and self.at - _CLOCK_SLACK <= pod.created <= self.at + AWAIT_SECONDS


class Moves(Plugin):
    scorers = (PlannedDestination,)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        config = cluster.config
        self._kept_for = config[MovesConfig].replacement_grace + config[UsageConfig].window + AWAIT_SECONDS
        self.recent: dict[Workload, list[Move]] = {}
        self.backed_off: dict[tuple[str, Workload], float] = {}  # by reason, until when
        self._doubted: dict[str, Move] = {}  # by the pod's UID
        cluster.landed.subscribe(self._land)
        cluster.departed.subscribe(self._depart)
        cluster.advanced.subscribe(self._advance)

    def __iter__(self) -> Iterator[Move]:
        return iter([move for moves in self.recent.values() for move in moves])

    def observe(self, move: Move, seen: Seen) -> Action | None:
        """Takes the move a step further, and returns what is to be done about it."""
        before, (move.phase, action) = move.phase, step(move.phase, seen, move.is_replaced)
        self._doubted.pop(move.uid, None)
        if move.phase in (Phase.ABORTED, Phase.DOUBTED):
            self._forget(move)
            self._doubted |= {move.uid: move} if move.phase is Phase.DOUBTED and move.source else {}
        elif before in (Phase.PLANNED, Phase.DOUBTED) and move.source:  # a pod with no node leaves nothing to wait for
            self.recent.setdefault(move.workload, []).append(move)
            for pod in self._cluster.replicas.get(move.workload, ()) if move.phase is Phase.REPLACING else ():
                if pod.node and move.may_have_made(pod):
                    self._land(pod, pod.placed_at)
        if action is Action.BACK_OFF:
            self.backed_off[move.reason, move.workload] = move.at + move.back_off
        return action

    def _forget(self, move: Move) -> None:
        if others := [one for one in self.recent.pop(move.workload, ()) if one is not move]:
            self.recent[move.workload] = others

    def _awaiting(self, pod: Pod) -> list[Move]:
        """The moves of which the pod could be the replacement."""
        moves = self.recent.get(pod.workload, ()) if pod.workload else ()
        return [move for move in moves if move.phase in AWAITING and not move.is_replaced and move.may_have_made(pod)]

    def move_for(self, pod: Pod) -> Move | None:
        """Replicas that hold a reservation have taken the earlier ones."""
        if not (awaited := self._awaiting(pod)):
            return None
        others = (reservation.pod for uid, reservation in self._cluster.reservations.open.items() if uid != pod.uid)
        ahead = sum(other.workload == pod.workload and bool(self._awaiting(other)) for other in others)
        return awaited[ahead] if ahead < len(awaited) else None

    def _land(self, pod: Pod, now: float) -> None:
        if awaited := self._awaiting(pod):
            move = min(awaited, key=lambda move: move.destination != pod.node)
            move.destination, move.changed_at, move.is_replaced = pod.node, now, True
            self.observe(move, Seen.REPLACED)

    def _depart(self, pod: Pod, now: float) -> None:
        for move in self.recent.get(pod.workload, ()) if pod.workload else ():
            if move.uid == pod.uid:
                move.changed_at = now

    def _advance(self, now: float) -> None:
        self.backed_off = {key: until for key, until in self.backed_off.items() if until > now}
        for uid, move in list(self._doubted.items()):
            if (pod := self._cluster.pods.get(uid)) is None or pod.terminating:
                self.observe(move, Seen.POD_LEAVING)
            elif move.at + _DOUBT_SECONDS <= now:
                self.observe(move, Seen.DEADLINE)
        for move in self:
            if move.at + self._kept_for <= now:
                self._forget(move)
            elif move.at + AWAIT_SECONDS <= now and move.phase in AWAITING:
                self.observe(move, Seen.DEADLINE)

    def unsettled(self) -> list[Move]:
        for move in self:
            if move.phase is Phase.SETTLING and self._is_covered(move):
                self.observe(move, Seen.COVERED)
        return [move for move in self if move.phase is not Phase.DONE]

    def _is_covered(self, move: Move) -> bool:
        """Whether the move is over, and the readings of both its nodes are all from after it."""
        cluster = self._cluster
        replacements = [pod for pod in cluster.replicas.get(move.workload, ()) if move.may_have_made(pod)]
        over_at = max([move.at, move.changed_at, *(pod.running_since for pod in replacements)])
        rows = (cluster.nodes.row_of.get(name, UNKNOWN) for name in (move.source, move.destination))
        is_over = move.uid not in cluster.pods and all(pod.ready for pod in replacements)
        return is_over and all(cluster.usage.covered_from(row) >= over_at for row in rows)

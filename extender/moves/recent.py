"""Recent moves of ours: where each replacement should go, and when the move was over."""

from collections import Counter
from collections.abc import Iterator

from extender.base.signals import Signal
from extender.moves.config import MovesConfig
from extender.moves.destination import HeldDestinations, HeldRequests, PlannedDestination
from extender.moves.machine import AWAITING, OPEN, RELEASED, Action, Phase, Seen, step
from extender.moves.move import AWAIT_SECONDS, Move
from extender.moves.release import parsed
from extender.scheduling import Plugin
from extender.state import UNKNOWN, Cluster, Pod, Reservation, UsageConfig, Workload

_DOUBT_SECONDS = 70  # by then the API server has dropped a request
_REST_IN_A_DRAIN = 60
_MOST_DOUBLINGS = 7


class Moves(Plugin):
    rules = (HeldRequests,)
    scorers = (PlannedDestination,)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        config = cluster.config
        self._kept_for = config[MovesConfig].replacement_grace + config[UsageConfig].window + AWAIT_SECONDS
        self.recent: dict[Workload, list[Move]] = {}
        self.open: dict[str, Move] = {}  # those that replace first and are neither done nor undone, by the pod's UID
        self.backed_off: dict[tuple[str, Workload], float] = {}  # by reason, until when
        self.held = cluster.add(HeldDestinations(cluster))
        self.watched: Signal[[Move, Pod, Action]] = Signal()  # the watch has taken a move a step further
        self._doubted: dict[str, Move] = {}  # by the pod's UID
        self._undone: Counter[Workload] = Counter()  # in a row
        cluster.landed.subscribe(self._land)
        cluster.assigned.subscribe(self._follow)
        cluster.departed.subscribe(self._depart)
        cluster.advanced.subscribe(self._advance)

    def __iter__(self) -> Iterator[Move]:
        return iter([move for moves in self.recent.values() for move in moves])

    def observe(self, move: Move, seen: Seen) -> Action | None:
        """Takes the move a step further, and returns what is to be done about it."""
        before, (move.phase, action) = move.phase, step(move.phase, seen, bool(move.replacement))
        self._doubted.pop(move.uid, None)
        if move.phase in OPEN:
            self.open[move.uid] = move
        elif before in OPEN:
            del self.open[move.uid]
        if move.phase in (Phase.ABORTED, Phase.DOUBTED):
            self._forget(move)
            self._doubted |= {move.uid: move} if move.phase is Phase.DOUBTED and move.source else {}
        elif before in (Phase.PLANNED, Phase.DOUBTED) and move.source:  # a pod with no node leaves nothing to wait for
            self.recent.setdefault(move.workload, []).append(move)
            is_late = move.phase in (Phase.REPLACING, Phase.SURGING)
            for pod in self._cluster.replicas.get(move.workload, ()) if is_late else ():
                if pod.node and move.may_have_made(pod):
                    self._land(pod, pod.placed_at)
        if action is Action.BACK_OFF:
            self.backed_off[move.reason, move.workload] = move.at + move.back_off
        elif action is Action.RECORD:
            self._undone.pop(move.workload, None)
        return action

    def back_off_after_undoing(self, move: Move, now: float) -> None:
        """Twice as long each time, as a replacement that cannot start will not do so soon. But a drain waits for it."""
        rest = self._cluster.config[MovesConfig].replacement_timeout
        if move.release and move.release.is_for_a_drain:
            rest = min(rest, _REST_IN_A_DRAIN)
        else:
            rest *= 2 ** min(self._undone[move.workload], _MOST_DOUBLINGS)
            self._undone[move.workload] += 1
        self.backed_off[move.reason, move.workload] = now + rest

    def _follow(self, pod: Pod) -> None:
        """Every replica learns of released pods from the watch, so a new leader has no move to look for."""
        if not (pod.release or self.open):
            return
        move, release = self.open.get(pod.uid), parsed(pod.release, pod.uid) if pod.release else None
        if move and pod.terminating:
            self._see(move, pod, Seen.POD_LEAVING)
        elif move and not release and move.phase in RELEASED:
            self._see(move, pod, Seen.RESTORED)
        elif release and release.installation == self._cluster.config.installation and not pod.terminating:
            if move and move.release and move.release.at != release.at:  # an earlier patch has landed late
                self.observe(move, Seen.POD_STAYS if move.phase is Phase.RELEASING else Seen.RESTORED)
            if pod.workload:
                self._see(self.open.get(pod.uid) or Move.of(pod, release), pod, Seen.RELEASED)

    def _see(self, move: Move, pod: Pod, seen: Seen) -> None:
        if action := self.observe(move, seen):
            self.watched.emit(move, pod, action)

    def _forget(self, move: Move) -> None:
        if others := [one for one in self.recent.pop(move.workload, ()) if one is not move]:
            self.recent[move.workload] = others

    def _awaiting(self, pod: Pod) -> list[Move]:
        """The moves of which the pod could be the replacement."""
        moves = self.recent.get(pod.workload, ()) if pod.workload else ()
        if pod.release or any(move.replacement == pod.uid for move in moves):
            return []
        return [move for move in moves if move.phase in AWAITING and not move.replacement and move.may_have_made(pod)]

    def held_against(self, pod: Pod | None, now: float) -> list[Reservation]:
        return self.held.against(pod, now)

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
            move.destination, move.changed_at, move.replacement = pod.node, now, pod.uid
            self.observe(move, Seen.REPLACED)

    def _depart(self, pod: Pod, now: float) -> None:
        for move in self.recent.get(pod.workload, ()) if pod.workload else ():
            if move.uid == pod.uid:
                move.changed_at = now
            elif move.replacement == pod.uid and move.phase in OPEN:  # its ReplicaSet makes another
                move.replacement, move.available_since = "", None
        if released := self.open.get(pod.uid):
            self._see(released, pod, Seen.POD_LEAVING)

    def _advance(self, now: float) -> None:
        self.backed_off = {key: until for key, until in self.backed_off.items() if until > now}
        for workload in [one for one in self._undone if one not in self._cluster.replicas]:
            del self._undone[workload]
        for uid, move in list(self._doubted.items()):
            if (pod := self._cluster.pods.get(uid)) is None or pod.terminating:
                self.observe(move, Seen.POD_LEAVING)
            elif move.at + _DOUBT_SECONDS <= now:
                self.observe(move, Seen.DEADLINE)
        for move in self:
            if move.phase in OPEN:
                if move.at + _DOUBT_SECONDS <= now:
                    self.observe(move, Seen.DEADLINE)
            elif move.at + self._kept_for <= now:
                self._forget(move)
            elif move.at + AWAIT_SECONDS <= now and move.phase in AWAITING:
                self.observe(move, Seen.DEADLINE)

    def is_under_way(self, move: Move, now: float) -> bool:
        """Until its replacement is ready, or has had its time."""
        new = self._cluster.pods.get(move.replacement)
        is_starting = new is not None and not new.ready and now < move.changed_at + AWAIT_SECONDS
        return move.phase in AWAITING or is_starting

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

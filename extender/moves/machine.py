"""The stages of a move. The controller and the simulator each report what they see, and do as they are told."""

from enum import Enum, auto


class Phase(Enum):
    PLANNED = auto()
    RELEASING = auto()  # the watch does not show the pod taken from its ReplicaSet yet
    SURGING = auto()  # it still serves, while its replacement starts
    RESTORING = auto()  # the watch does not show it given back yet
    EVICTING = auto()
    UNKNOWN = auto()  # the eviction got no clear answer
    DOUBTED = auto()  # the pod seems to stay and may be tried again, but the eviction could yet land
    REPLACING = auto()  # the pod is leaving, and its replacement is not bound yet
    SETTLING = auto()  # the readings do not cover the move yet
    DONE = auto()
    ABORTED = auto()  # its strategy may plan it again


class Seen(Enum):
    APPROVED = auto()  # by the gate
    MAY_SURGE = auto()  # likewise, with the replacement first
    RELEASED = auto()  # by any leader
    AVAILABLE = auto()  # the workload can do without the pod
    POINTLESS = auto()
    RESTORED = auto()
    DRY_RUN = auto()
    RECALLED = auto()  # from the event of an earlier leader
    POD_LEAVING = auto()
    POD_STAYS = auto()  # as far as we can tell
    REFUSED = auto()
    NO_ANSWER = auto()
    REPLACED = auto()
    DEADLINE = auto()
    COVERED = auto()


class Action(Enum):
    RELEASE = auto()
    RESTORE = auto()
    TELL_RELEASED = auto()
    TELL_UNDONE = auto()
    EVICT = auto()
    READ_POD = auto()
    RECORD = auto()  # an event, from which the next leader learns of the move
    TELL_DRY_RUN = auto()
    BACK_OFF = auto()


_SENT = Phase.EVICTING, Phase.UNKNOWN
RELEASED = Phase.SURGING, Phase.RESTORING
OPEN = Phase.RELEASING, *RELEASED
AWAITING = *OPEN, *_SENT, Phase.REPLACING  # the replacement can reach filter before the API server answers us
_TRANSITIONS: dict[tuple[Phase, Seen], tuple[Phase, Action | None]] = {
    (Phase.PLANNED, Seen.APPROVED): (Phase.EVICTING, Action.EVICT),
    (Phase.PLANNED, Seen.DRY_RUN): (Phase.ABORTED, Action.TELL_DRY_RUN),
    (Phase.PLANNED, Seen.RECALLED): (Phase.REPLACING, None),
    # The record is on the pod, so no answer counts for more than what the watch shows, and any write may be repeated.
    (Phase.PLANNED, Seen.MAY_SURGE): (Phase.RELEASING, Action.RELEASE),
    (Phase.PLANNED, Seen.RELEASED): (Phase.SURGING, None),
    (Phase.RELEASING, Seen.RELEASED): (Phase.SURGING, Action.TELL_RELEASED),
    (Phase.RELEASING, Seen.REFUSED): (Phase.ABORTED, Action.BACK_OFF),
    **{(Phase.RELEASING, seen): (Phase.ABORTED, None) for seen in (Seen.POD_STAYS, Seen.POD_LEAVING, Seen.DEADLINE)},
    (Phase.SURGING, Seen.AVAILABLE): (Phase.SURGING, Action.EVICT),
    **{(phase, Seen.POINTLESS): (Phase.RESTORING, Action.RESTORE) for phase in RELEASED},
    **{(phase, Seen.RESTORED): (Phase.ABORTED, Action.TELL_UNDONE) for phase in RELEASED},
    (Phase.EVICTING, Seen.NO_ANSWER): (Phase.UNKNOWN, Action.READ_POD),
    (Phase.EVICTING, Seen.POD_STAYS): (Phase.ABORTED, None),
    (Phase.UNKNOWN, Seen.NO_ANSWER): (Phase.DOUBTED, None),
    (Phase.UNKNOWN, Seen.POD_STAYS): (Phase.DOUBTED, None),
    (Phase.DOUBTED, Seen.POD_LEAVING): (Phase.REPLACING, None),
    (Phase.DOUBTED, Seen.DEADLINE): (Phase.ABORTED, None),
    **{(phase, Seen.POD_LEAVING): (Phase.REPLACING, Action.RECORD) for phase in (*_SENT, *RELEASED)},
    **{(phase, Seen.REFUSED): (Phase.ABORTED, Action.BACK_OFF) for phase in _SENT},
    **{(phase, Seen.DEADLINE): (Phase.SETTLING, None) for phase in (*_SENT, Phase.REPLACING)},
    (Phase.REPLACING, Seen.REPLACED): (Phase.SETTLING, None),
    (Phase.SETTLING, Seen.COVERED): (Phase.DONE, None),
}


def step(phase: Phase, seen: Seen, is_replaced: bool) -> tuple[Phase, Action | None]:
    """What is seen out of turn changes nothing. A replacement that was bound early counts once the pod is leaving."""
    phase, action = _TRANSITIONS.get((phase, seen), (phase, None))
    return Phase.SETTLING if phase is Phase.REPLACING and is_replaced else phase, action

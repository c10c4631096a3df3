"""Stand-ins as the cluster shows them: pods that never run, by which we ask an autoscaler for a node."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from extender.kube.objects import Frozen
from extender.state import IGNORE_LABEL, STAND_IN, Pod

SCHEDULER = "scheduler-extender-stand-in"  # which nobody runs


def labels_of(group: str) -> dict[str, str]:
    return {STAND_IN: group, IGNORE_LABEL: "true"}


class Target(Frozen, frozen=True):
    """Where a node is wanted."""

    unit: str = ""  # its ID; empty for a pod with no policy
    domain: str = ""  # the zone, or whatever else the pod spreads over; empty if any will do


class Note(Frozen, frozen=True):
    """What a stand-in says of itself, for the other replica, the next leader and people."""

    installation: str
    group: str = msgspec.field(name="kind")  # the pods that are alike to an autoscaler; it stands for any of them
    subject: str  # the first of those pods, or their workload
    policy: str
    target: Target
    passed_over: tuple[Target, ...] = ()


class StandIn(NamedTuple):
    name: str
    note: Note
    since: float


@lru_cache(maxsize=1024)
def _read(annotation: str) -> Note | None:
    try:
        return msgspec.json.decode(annotation, type=Note)
    except (ValueError, RecursionError):
        return None


class StandIns:
    def __init__(self, namespace: str | None) -> None:
        self._namespace = namespace  # one elsewhere is not ours, whatever it says
        self.by_group: dict[str, dict[Pod, StandIn]] = {}

    def __iter__(self) -> Iterator[tuple[Pod, StandIn]]:
        return (pair for of_group in self.by_group.values() for pair in of_group.items())

    def _note_of(self, pod: Pod) -> Note | None:
        if pod.scheduler != SCHEDULER or not pod.pending or self._namespace not in (None, pod.namespace):
            return None
        return _read(pod.pending.stand_in_note)

    def count(self, pod: Pod, sign: int) -> None:
        if not (note := self._note_of(pod)):
            return
        if sign > 0:
            self.by_group.setdefault(note.group, {})[pod] = StandIn(pod.name, note, pod.created)
        else:
            del self.by_group[note.group][pod]
            if not self.by_group[note.group]:
                del self.by_group[note.group]

"""Room that services need, and the Batch pods that hold it."""

from collections.abc import Callable
from typing import NamedTuple

from extender.state import Pod, Reservation


class Shortage(NamedTuple):
    victims: list[Pod]
    why: str
    service: Pod | None = None  # the one that waits
    hold: Reservation | None = None  # of the room, until it is placed


class Victims(NamedTuple):
    """What a round knows of a node's Batch pods."""

    may_go: Callable[[Pod], bool]
    is_going: Callable[[Pod], bool]


def least_loss(pod: Pod) -> tuple[int, float, str]:
    """The lowest priority first, and then the one that has done the least work."""
    return pod.priority, -pod.placed_at, pod.name

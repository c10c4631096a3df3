"""Whether an autoscaler runs in the cluster, and which units it will not grow."""

from typing import NamedTuple

from extender.config import AutoscalingConfig


class Running(NamedTuple):
    name: str
    evidence: str  # for a person


class Autoscalers:
    def __init__(self, config: AutoscalingConfig) -> None:
        self._enabled = config.enabled
        self.running: list[Running] = []
        self.are_signs_read = False  # so that finding none means that there is none
        self.will_not_grow: dict[str, frozenset[str]] = {}  # by a waiting pod's UID, the stamps of such units

    @property
    def are_steered(self) -> bool:
        return bool(self.running) if self._enabled == "auto" else bool(self._enabled)

    @property
    def are_ruled_out(self) -> bool:
        """No node will be added for a pod that waits."""
        return self._enabled == "auto" and self.are_signs_read and not self.running

    def advance(self, now: float) -> None:
        """A sign that is not renewed ends."""

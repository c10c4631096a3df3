"""The scheduler names that lead to us."""

from extender.base.signals import Signal
from extender.state.config import DEFAULT_SCHEDULER, SAMPLED_SUFFIX

CHARTS_SCHEDULER = "scheduler-extender"
_MOST = 100


def profiles_of(*names: str) -> set[str]:
    return {name + suffix for name in names for suffix in ("", SAMPLED_SUFFIX)}


class AnyScheduler:
    def __contains__(self, name: object) -> bool:
        return True


class Schedulers:
    """The configured one, and those whose pods have come to filter. With neither, the default scheduler."""

    def __init__(self, configured: str | None) -> None:
        self._names = profiles_of(configured) if configured else set()
        self.grown: Signal[[]] = Signal()

    def __contains__(self, name: object) -> bool:
        return name in (self._names or (DEFAULT_SCHEDULER, DEFAULT_SCHEDULER + SAMPLED_SUFFIX))

    def note(self, name: str) -> None:
        if name not in self._names and len(self._names) < _MOST:
            self._names |= profiles_of(name.removesuffix(SAMPLED_SUFFIX))
            self.grown.emit()

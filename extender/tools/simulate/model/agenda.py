"""The simulation's clock, and what is due on it."""

import heapq
import itertools
from collections.abc import Callable
from functools import partial


class Agenda:
    def __init__(self, start: float, duration: float) -> None:
        self.now, self.end = start, start + duration
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._sequence = itertools.count()

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        if self.now + seconds < self.end:
            heapq.heappush(self._due, (self.now + seconds, next(self._sequence), action))

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        action()
        self.after(seconds, partial(self.every, seconds, action))

    def run(self, until: float) -> None:
        while self._due and self._due[0][0] < until:
            self.now, _, action = heapq.heappop(self._due)
            action()
        self.now = until

"""Events of the cluster model, each with any number of subscribers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, ParamSpec

P = ParamSpec("P")


class Signal(Generic[P]):
    def __init__(self) -> None:
        self._subscribers: list[Callable[P, object]] = []

    def subscribe(self, subscriber: Callable[P, object]) -> None:
        self._subscribers.append(subscriber)

    @contextmanager
    def subscribed(self, subscriber: Callable[P, object]) -> Iterator[None]:
        self.subscribe(subscriber)
        try:
            yield
        finally:
            self._subscribers.remove(subscriber)

    def emit(self, *arguments: P.args, **keywords: P.kwargs) -> None:
        for subscriber in self._subscribers:
            subscriber(*arguments, **keywords)

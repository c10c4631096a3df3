"""Keeps background work from holding up the verbs, which share its event loop."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

SLICE_SECONDS = 0.0005
_LONGEST_PAUSE = 5


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items, letting waiting requests run between short slices of the caller's work."""
    deadline = time.perf_counter() + SLICE_SECONDS
    for item in items:
        yield item
        if time.perf_counter() > deadline:
            await asyncio.sleep(0)
            deadline = time.perf_counter() + SLICE_SECONDS


async def paced(step: Callable[[], Awaitable[None]], interval: float) -> None:
    """Repeats the step for ever, with longer pauses where it would take more than a fifth of a core."""
    while True:
        started = time.process_time()
        await step()
        await asyncio.sleep(max(interval, min(4 * (time.process_time() - started), _LONGEST_PAUSE)))


def backoff(failures: int, *, first: float = 0.2, longest: float = 5.0) -> float:
    """Seconds to wait after so many failures in a row, jittered so that replicas drift apart."""
    return min(first * 2.0 ** min(failures - 1, 20), longest) * random.uniform(0.7, 1.0)

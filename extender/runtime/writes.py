"""The queue for background writes: rate-limited, with back-off, and one entry for each thing to be done.

Namespaces take turns, so that one with thousands of writes holds up no other.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aiolimiter import AsyncLimiter
from cachetools import LRUCache, TTLCache

from extender.kube.client import ApiError, Client, Write
from extender.runtime import metrics
from extender.runtime.pacing import backoff

log = logging.getLogger(__name__)

_WORKERS = 4
_POINTLESS_TO_REPEAT = (400, 404, 409, 422)


Work = Write | Callable[[], Awaitable[Write | None]]  # a function is called last thing, to see the latest state


class _Job(NamedTuple):
    work: Work
    urgent: bool
    failures: int = 0


class _Turns:
    """Each namespace has one write in each turn."""

    def __init__(self) -> None:
        self.current = 0
        self._last: LRUCache[str, int] = LRUCache(10_000)

    def ahead(self, namespace: str) -> int:
        return max(self._last.get(namespace, 0) - self.current, 0)

    def take(self, namespace: str) -> int:
        turn = self._last[namespace] = self.current + self.ahead(namespace) + 1
        return turn


class WriteQueue:
    def __init__(self, client: Client, per_second: float, may_write: Callable[[], bool]) -> None:
        self._client = client
        self._limiter = AsyncLimiter(per_second, 1)
        self._may_write = may_write
        self._jobs: dict[tuple[str, str], _Job] = {}
        self._order: asyncio.PriorityQueue[tuple[bool, int, int, tuple[str, str]]] = asyncio.PriorityQueue()
        self._turns = {False: _Turns(), True: _Turns()}  # by urgency
        self._sequence = itertools.count()
        self._logged: TTLCache[tuple[str, int], bool] = TTLCache(100, 30)

    def another(self) -> "WriteQueue":
        """With a rate of its own, for writes that must not delay these."""
        return WriteQueue(self._client, self._limiter.max_rate, self._may_write)

    def __len__(self) -> int:
        return len(self._jobs)

    def backlog_of(self, namespace: str) -> int:
        return self._turns[False].ahead(namespace)

    def add(self, purpose: str, subject: str, work: Work, *, urgent: bool = False) -> None:
        """The subject starts with `namespace/`, if it has one.

        It is dropped while we may not write: each controller goes over the cluster again when we may.
        """
        if self._may_write():
            if (purpose, subject) not in self._jobs:
                self._enqueue((purpose, subject), urgent)
            failures = self._jobs.get((purpose, subject), _Job(work, urgent)).failures
            self._jobs[purpose, subject] = _Job(work, urgent, failures)

    def _enqueue(self, key: tuple[str, str], urgent: bool) -> None:
        namespace, slash, _ = key[1].partition("/")
        turn = self._turns[urgent].take(namespace if slash else "")
        self._order.put_nowait((not urgent, turn, next(self._sequence), key))

    async def send(self, purpose: str, write: Write) -> bytes:
        """Write now, within the rate limit, for a caller that needs the outcome. Raises ApiError."""
        await self._limiter.acquire()
        try:
            if not self._may_write():
                raise ApiError(0, "not written: this replica is not the leader, or its caches are stale")
            answer = await self._client.send(*write)
        except ApiError:
            metrics.WRITES.labels(purpose, "failed").inc()
            raise
        metrics.WRITES.labels(purpose, "done").inc()
        return answer

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(_WORKERS):
                    workers.create_task(self._work())
        finally:
            self._jobs.clear()

    async def _work(self) -> None:
        while True:
            can_wait, turn, _, key = await self._order.get()
            self._turns[not can_wait].current = turn
            job = self._jobs.pop(key, None)
            if job:
                try:
                    if write := await job.work() if callable(job.work) else job.work:
                        await self.send(key[0], write)
                except ApiError as error:
                    self._after_failure(key, job, error)
            await asyncio.sleep(0)

    def _after_failure(self, key: tuple[str, str], job: _Job, error: ApiError) -> None:
        if error.status not in (404, 409) and (key[0], error.status) not in self._logged:
            self._logged[key[0], error.status] = True
            log.warning("cannot write %s: %s", key[0], error)
        if error.status not in _POINTLESS_TO_REPEAT and key not in self._jobs:
            self._jobs[key] = job._replace(failures=job.failures + 1)
            delay = max(backoff(job.failures + 1, first=0.5, longest=30), error.retry_after)
            asyncio.get_running_loop().call_later(delay, self._enqueue, key, job.urgent)

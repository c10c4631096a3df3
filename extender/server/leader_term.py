"""Whether this replica may place pods now: it leads, and has taken over in this very term."""

import asyncio
import logging
import math
import time
from functools import partial

from extender.kube.client import Client
from extender.runtime.caches import Caches
from extender.runtime.leadership import Follower
from extender.scheduling import limits_on
from extender.server.takeover import take_over
from extender.state import Cluster, Pod

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_CALLER_SECONDS = 8  # within kube-scheduler's httpTimeout
_QUIET_SECONDS = 5  # well short of a Lease's duration
_RETRY_SECONDS = 20  # kube-scheduler's httpTimeout and its longest back-off
_ONLY_TERM = "no Lease"


class LeaderTerm:
    """With no Lease, the first call shows that our kube-scheduler leads, and a silence that it may not have."""

    def __init__(self, client: Client, cluster: Cluster, sources: Caches, leadership: Follower | None) -> None:
        self._client = client
        self._cluster = cluster
        self._sources = sources
        self._leadership = leadership
        self._taken_over_in: str | None = None
        self._called_at = -math.inf
        self._silence_ended_at: float | None = None  # until the caches have been proved since
        self._retries_due_by = -math.inf  # of bindings that a slow proof has made late
        self._catching_up: asyncio.Task[None] | None = None

    def _offered_term(self) -> str | None:
        if self._leadership:
            return self._leadership.term()
        return _ONLY_TERM if self._called_at > -math.inf else None

    def term(self) -> str | None:
        term = self._offered_term()
        return term if term == self._taken_over_in else None

    async def run(self) -> None:
        while True:
            term = self._offered_term()
            if term not in (None, self._taken_over_in) and not self._sources.not_ready_reason():
                await take_over(self._client, self._cluster, self._sources, partial(self._begin, term))
            await asyncio.sleep(_POLL_SECONDS)

    def _begin(self, term: str | None) -> None:
        self._taken_over_in = term

    async def admit(self) -> str | None:
        """For each call. Waits for a takeover, as kube-scheduler calls the moment it leads. Returns why not, if not."""
        now = time.monotonic()
        was_silent = now > max(self._called_at + _QUIET_SECONDS, self._retries_due_by)
        if self._leadership is None and self._taken_over_in and was_silent:
            self._silence_ended_at = time.time()
        self._called_at = now
        while self.term() is None:
            if time.monotonic() > now + _CALLER_SECONDS:
                is_standby = self._leadership and not self._leadership.term()
                reason = self._leadership.standing() if self._leadership and is_standby else "still taking over"
                log.warning("a call from kube-scheduler is refused: %s", reason)
                return reason
            await asyncio.sleep(_POLL_SECONDS)
        return None

    async def make_up_for_silence(self, pod: Pod) -> None:
        """Before a binding. A new pod that our watch shows is proof enough: it is younger than any other leader."""
        if (ended_at := self._silence_ended_at) is None or not limits_on(self._cluster, pod):
            return
        if not (pod.uid in self._cluster.pods and pod.created > ended_at - _QUIET_SECONDS / 2):
            if self._catching_up is None or self._catching_up.done():
                self._catching_up = asyncio.create_task(self._catch_up())
            await asyncio.shield(self._catching_up)
        if self._silence_ended_at == ended_at:
            self._silence_ended_at = None

    async def _catch_up(self) -> None:
        """A slow proof is good for the retries too, or each back-off would call for another that is just as late."""
        started = time.monotonic()
        await self._sources.catch_up()
        if (now := time.monotonic()) > started + _QUIET_SECONDS:
            self._retries_due_by = now + _RETRY_SECONDS

    async def confirm(self, term: str | None) -> bool:
        """Whether we are still in that term, by the API server's word. Raises ApiError."""
        return term is not None and (self._leadership is None or await self._leadership.confirm(term))

"""Keeps one kind of object current: a paged list, then a watch, and a new list when the watch cannot resume."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from contextlib import aclosing, suppress
from typing import Any

import msgspec

from extender.base.problems import Problems
from extender.kube import objects, resources
from extender.kube.client import ApiError, ApiStatus, Client, Event, decode
from extender.runtime import metrics
from extender.runtime.handler import EventHandler
from extender.runtime.pacing import SLICE_SECONDS, backoff, in_slices

log = logging.getLogger(__name__)

ABSENT_POLL_SECONDS = 3


class _VersionLost(Exception):
    pass


class _Identity(objects.Struct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Named(objects.Struct):
    metadata: _Identity


class Informer:
    def __init__(self, client: Client, handler: EventHandler[Any], problems: Problems, watch_seconds: float) -> None:
        self._client = client
        self._handler = handler
        self._problems = problems
        self._watch_seconds = math.ceil(watch_seconds)
        self._version: str | None = None
        self._failures = 0
        self.is_absent = False
        self._current_at = -math.inf
        self._proofs_asked, self._proofs_given = 1, 0  # the first list is one
        self._waiting: asyncio.Timeout | None = None
        self.resource, self.name, self.optional = handler.resource, handler.name, handler.optional
        self.label = handler.label
        self.error: ApiError | None = None  # of the latest try

    @property
    def is_synced(self) -> bool:
        return self._proofs_given > 0

    @property
    def is_forbidden(self) -> bool:
        return self.error is not None and self.error.status == 403

    @property
    def is_excused(self) -> bool:
        """We may not look for something that this cluster may well lack. Losing sight of what it has is a fault."""
        return bool(self.optional and self.optional.is_probe and self.is_forbidden and not self._handler.held())

    @property
    def is_listing(self) -> bool:
        """Changes then arrive in no order."""
        return self._version is None

    @property
    def is_proven(self) -> bool:
        """Whether the cache holds all that was written before the last call of `ask_for_proof`."""
        return self._proofs_given == self._proofs_asked

    def ask_for_proof(self) -> None:
        """The open watch is given up, as nothing tells a silent one from a quiet one."""
        self._proofs_asked += 1
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    def age(self) -> float:
        """Seconds since the API server last showed that we are up to date."""
        return time.monotonic() - self._current_at

    async def run(self) -> None:
        self._version = None  # after a fault of our own, the cache may lack anything
        while True:
            asked = self._proofs_asked
            pause = await self._step(asked)
            if pause and asked == self._proofs_asked:
                await self._unless_asked(asyncio.sleep(pause))

    async def _unless_asked(self, waiting: Awaitable[None]) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._waiting:
                    await waiting
        finally:
            self._waiting = None

    async def _step(self, asked: int) -> float:
        """One list or watch. Returns the seconds to wait before the next."""
        try:
            await (self._list(asked) if self._version is None else self._unless_asked(self._watch(asked)))
            self._failures, self.error = 0, None
            return 0
        except _VersionLost as reason:
            log.info("%s: listing again: %s", self.name, reason)
            self._version = None
        except ApiError as error:
            if error.status == 404 and self.resource.optional:
                await self._be_absent(asked)
                return ABSENT_POLL_SECONDS
            if error.status in (410, 504):  # our version is too old, or newer than a restored server's
                self._version = None
            is_news, self.error = str(error) != str(self.error), error
            if is_news:
                log.log(logging.INFO if self.is_excused else logging.WARNING, "%s", error)
        self._failures += 1
        return max(backoff(self._failures), self.error.retry_after if self.error else 0)

    async def list_once(self) -> None:
        try:
            await self._list(self._proofs_asked)
        except ApiError as error:
            if not (error.status == 404 and self.resource.optional):
                self.error = error
                raise

    def _mark_current(self) -> None:
        self._current_at = time.monotonic()

    async def _be_absent(self, asked: int) -> None:
        if not self.is_absent:
            log.info("%s: not served by this cluster; will be used if it appears", self.name)
        self.is_absent, self._version, self.error = True, None, None
        await self._finish_list(set(self._handler.held()), asked)

    async def _list(self, asked: int) -> None:
        missing, count = set(self._handler.held()), 0
        async for page in self._client.pages(self._handler.address):
            async for raw in in_slices(page.items or ()):
                missing.discard(self._apply(raw, is_gone=False)[0])
                count += 1
        await self._finish_list(missing, asked)
        self.is_absent, self._version = False, page.metadata.resource_version
        metrics.LISTS.labels(self.name).inc()
        log.info("%s: listed %d", self.name, count)

    async def _finish_list(self, missing: set[str], asked: int) -> None:
        async for key in in_slices(sorted(missing)):
            self._handler.drop(key, time.time())
        self._mark_current()
        self._proofs_given = asked

    async def _watch(self, asked: int) -> None:
        """It gives a proof by reaching the server's latest version, or by running to its end with nothing to tell."""
        # Events have no watch cache, and so no bookmarks. Left at our last match, each watch would make the server
        # reread every Event since, until that version is compacted away.
        lacks_bookmarks = self.resource is resources.EVENTS
        latest = await self._latest_version() if lacks_bookmarks or not self.is_proven else None
        goal = None if self.is_proven else latest
        # Only an event or a clean end shows that a watch is alive, so in doubt it is a short one.
        seconds = 1 if self._failures or goal is not None else self._watch_seconds
        started, changes = time.monotonic(), 0
        async with aclosing(self._client.watch(self._handler.address, self._version or "", seconds)) as batches:
            busy = 0.0
            async for lines in batches:
                for line in lines:
                    began = time.monotonic()
                    changes += self._handle(decode(line, Event))
                    self._mark_current()
                    busy += self._current_at - began
                    if busy > SLICE_SECONDS:  # a stream that is always ready would never let the verbs run
                        busy = 0.0
                        await asyncio.sleep(0)
                if goal and objects.has_reached(self._version or "", goal):
                    self._proofs_given = asked
        if time.monotonic() - started < seconds / 2:
            await asyncio.sleep(backoff(1))  # cut short: no proof of anything, and no reason to spin
        else:
            self._mark_current()
            if not changes:
                self._proofs_given = asked
            if lacks_bookmarks and latest and not objects.has_reached(self._version or "", latest):
                self._version = latest

    async def _latest_version(self) -> str:
        """No write so far has a later one. A selector makes the server search, but our rights may be for one name."""
        address = self._handler.address
        by_name = tuple(pair for pair in address.query if pair[1].startswith("metadata.name="))
        pages = aiter(self._client.pages(address._replace(query=by_name), limit="1"))
        return (await anext(pages)).metadata.resource_version

    def _handle(self, event: Event) -> bool:
        """Returns whether an object has changed."""
        if event.type == "ERROR":
            raise _VersionLost(decode(event.object, ApiStatus).message)
        if event.type == "BOOKMARK":
            self._version = decode(event.object, _Named).metadata.resource_version
        else:
            self._version = self._apply(event.object, is_gone=event.type == "DELETED")[1]
        return event.type != "BOOKMARK"

    def _apply(self, raw: msgspec.Raw, *, is_gone: bool) -> tuple[str, str]:
        """Returns the object's key and version."""
        handler, problem = self._handler, ""
        try:
            item = handler.read(raw)
            if not is_gone:
                handler.put(item, time.time())
        except Exception as error:  # whatever an object holds, the fault stays with that object
            item, problem = self._make_do(raw, is_gone), f"cannot be read: {error}"
        key = handler.key(item)
        if is_gone:
            handler.drop(key, time.time())
        if problem or self._problems:
            name = f"{item.metadata.namespace}/{item.metadata.name}".lstrip("/")
            self._problems.note(f"unreadable {self.resource.kind}", name, "" if is_gone else problem)
        return key, item.metadata.resource_version

    def _make_do(self, raw: msgspec.Raw, is_gone: bool) -> Any:
        """A node or pod counts by its outline. Any other object keeps its last good state."""
        handler = self._handler
        if handler.salvage and not is_gone:
            with suppress(ValueError):
                handler.put(handler.salvage(raw), time.time())
        return handler.kind(objects.Metadata(**msgspec.structs.asdict(decode(raw, _Named).metadata)))

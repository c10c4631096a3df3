"""Keeps one kind of object current: a paged list, then a watch, and a new list when the watch cannot resume."""

import asyncio
import logging
import math
import time
from contextlib import aclosing
from typing import Any

import msgspec

from extender import metrics
from extender.cluster.problems import Problems
from extender.kube import objects
from extender.kube.client import ApiError, Client, Event, Status, decode
from extender.pacing import SLICE_SECONDS, backoff, in_slices
from extender.sources.feeds import Feed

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
    def __init__(self, client: Client, feed: Feed[Any], problems: Problems, watch_seconds: float) -> None:
        self._client = client
        self._feed = feed
        self._problems = problems
        self._watch_seconds = math.ceil(watch_seconds)
        self._decoder = msgspec.json.Decoder(feed.kind)
        self._version: str | None = None
        self._failures = 0
        self._is_absent = False
        self._current_at = -math.inf
        self.resource = feed.resource
        self.synced = asyncio.Event()

    def age(self) -> float:
        """Seconds since the API server last showed that we are up to date."""
        return time.monotonic() - self._current_at

    async def run(self) -> None:
        name = self.resource.plural
        while True:
            try:
                await (self._list() if self._version is None else self._watch(self._version))
                self._failures = 0
                continue
            except _VersionLost as reason:
                log.info("%s: listing again: %s", name, reason)
                self._version = None
            except ApiError as error:
                if error.status == 404 and self.resource.optional:
                    await self._be_absent()
                    continue
                if error.status in (410, 504):  # our version is too old, or newer than a restored server's
                    self._version = None
                log.warning("%s", error)
            self._failures += 1
            await asyncio.sleep(backoff(self._failures))

    async def list_once(self) -> None:
        try:
            await self._list()
        except ApiError as error:
            if not (error.status == 404 and self.resource.optional):
                raise

    def _mark_current(self) -> None:
        self._current_at = time.monotonic()

    async def _be_absent(self) -> None:
        if not self._is_absent:
            log.info("%s: not served by this cluster; will be used if it appears", self.resource.plural)
        self._is_absent, self._version = True, None
        await self._finish_list(set(self._feed.held()))
        await asyncio.sleep(ABSENT_POLL_SECONDS)

    async def _list(self) -> None:
        missing, count = set(self._feed.held()), 0
        async for page in self._client.pages(self.resource.at()):
            async for raw in in_slices(page.items or ()):
                missing.discard(self._apply(raw, is_gone=False)[0])
                count += 1
        await self._finish_list(missing)
        self._is_absent, self._version = False, page.metadata.resource_version
        metrics.LISTS.labels(self.resource.plural).inc()
        log.info("%s: listed %d", self.resource.plural, count)

    async def _finish_list(self, missing: set[str]) -> None:
        async for key in in_slices(missing):
            self._feed.drop(key, time.time())
        self._mark_current()
        self.synced.set()

    async def _watch(self, version: str) -> None:
        # Only an event or a clean end shows that a watch is alive, so after a fault the first one is short.
        seconds = 1 if self._failures else self._watch_seconds
        started = time.monotonic()
        async with aclosing(self._client.watch(self.resource, version, seconds)) as batches:
            busy = 0.0
            async for lines in batches:
                for line in lines:
                    began = time.monotonic()
                    self._handle(decode(line, Event))
                    self._mark_current()
                    busy += self._current_at - began
                    if busy > SLICE_SECONDS:  # a stream that is always ready would never let the verbs run
                        busy = 0.0
                        await asyncio.sleep(0)
        if time.monotonic() - started < seconds / 2:
            await asyncio.sleep(backoff(1))  # cut short: no proof of anything, and no reason to spin
        else:
            self._mark_current()

    def _handle(self, event: Event) -> None:
        if event.type == "ERROR":
            raise _VersionLost(decode(event.object, Status).message)
        if event.type == "BOOKMARK":
            self._version = decode(event.object, _Named).metadata.resource_version
        else:
            self._version = self._apply(event.object, is_gone=event.type == "DELETED")[1]

    def _apply(self, raw: msgspec.Raw, *, is_gone: bool) -> tuple[str, str]:
        """Returns the object's key and version. One that cannot be read keeps its last good state."""
        feed, fault = self._feed, ""
        try:
            item = self._decoder.decode(raw)
            if not is_gone:
                feed.put(item, time.time())
        except (ValueError, RecursionError) as error:
            identity = msgspec.structs.asdict(decode(raw, _Named).metadata)
            item, fault = feed.kind(objects.Metadata(**identity)), f"cannot be read: {error}"
        key = feed.key(item)
        if is_gone:
            feed.drop(key, time.time())
        if fault or self._problems:
            name = f"{item.metadata.namespace}/{item.metadata.name}".lstrip("/")
            self._problems.note(f"unreadable {self.resource.kind}", name, "" if is_gone else fault)
        return key, item.metadata.resource_version

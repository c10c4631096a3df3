"""All the informers and pollers of a live cluster, started in order, and how current they are."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from extender.base.problems import Problems
from extender.kube.client import ApiError, Client
from extender.runtime.handler import EventHandler
from extender.runtime.informer import Informer
from extender.runtime.tasks import keep_running

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


class Poller:
    """For what cannot be watched."""

    name: ClassVar[str]
    patience: ClassVar[float] = 0  # how long pods wait for its first answer

    async def poll(self) -> None:
        raise NotImplementedError

    def interval(self) -> float:
        raise NotImplementedError


async def _keep_polling(poller: Poller, polled: asyncio.Event) -> None:
    while True:
        await poller.poll()
        polled.set()
        await asyncio.sleep(poller.interval())


async def read_once(
    client: Client, handlers: list[EventHandler[Any]], pollers: list[Poller], problems: Problems
) -> list[str]:
    """For tools that want one look and no watch. Returns what could not be read, and is lost. Raises ApiError."""
    losses = []
    for handler in handlers:
        informer = Informer(client, handler, problems, 0)
        try:
            await informer.list_once()
        except ApiError as error:
            if not handler.optional:
                raise
            losses.append(f"{error}, so {handler.optional.loss}")
            log.log(logging.INFO if informer.is_excused else logging.WARNING, "%s", losses[-1])
        if handler.optional:
            handler.optional.set_readable(informer.error is None)
    for poller in pollers:
        await poller.poll()
    return losses


async def _await_proof(informer: Informer) -> None:
    deadline = time.monotonic() + (informer.optional.patience if informer.optional else math.inf)
    while not informer.is_proven and time.monotonic() < deadline:
        if informer.optional and informer.is_forbidden:
            return
        await asyncio.sleep(_POLL_SECONDS)


async def _await_proofs(informers: Iterable[Informer]) -> None:
    await asyncio.gather(*map(_await_proof, informers))


@dataclass
class Caches:
    informers: list[Informer]
    _pollers: list[Poller]
    _problems: Problems
    _stale_after: float
    _on_synced: Callable[[float], None]

    def __post_init__(self) -> None:
        self._synced = False
        self._given_up: set[Informer] = set()  # until their proof comes
        self._essential = [informer for informer in self.informers if not informer.optional]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for place, informer in enumerate(self.informers):
                if not informer.optional:  # pods are assigned by their node and policy; the rest come in any order
                    await self._await_first_lists(self.informers[:place])
                tasks.create_task(keep_running(informer.name, informer.run))
            await self._await_first_lists(self.informers)
            for poller in self._pollers:
                tasks.create_task(keep_running(poller.name, partial(_keep_polling, poller, polled := asyncio.Event())))
                with suppress(TimeoutError):  # a missing signal must block no pod
                    await asyncio.wait_for(polled.wait(), poller.patience)
            self.review()
            self._on_synced(time.time())
            self._synced = True

    async def _await_first_lists(self, informers: list[Informer]) -> None:
        """Patience runs once for each, and only when the long lists are done, which would crowd the others out."""
        await _await_proofs(informer for informer in informers if not informer.optional)
        await _await_proofs(informer for informer in informers if informer not in self._given_up)
        self._given_up = {informer for informer in informers if not informer.is_proven}

    async def catch_up(self) -> None:
        """Returns once each cache holds all that was written before the call, or is marked as unread."""
        for informer in self.informers:
            informer.ask_for_proof()
        await _await_proofs(self.informers)
        self._given_up = {informer for informer in self.informers if not informer.is_proven}
        self.review()

    def is_current(self, informer: Informer) -> bool:
        """Or need not be: this is what alerts go by."""
        return self._is_read(informer) or informer.is_excused

    def _is_read(self, informer: Informer) -> bool:
        return informer not in self._given_up and informer.age() <= self._stale_after

    def review(self) -> None:
        """Tell the rules which optional caches they must do without."""
        self._given_up = {informer for informer in self._given_up if not informer.is_proven}
        for informer in self.informers:
            if optional := informer.optional:
                optional.set_readable(self._is_read(informer))
                is_missed = informer.is_absent and optional.is_asked_for
                is_fine = (self.is_current(informer) and not is_missed) or not self._synced
                error = "" if is_fine else f"cannot be read; {optional.loss}"
                self._problems.note(informer.resource.kind, informer.label or "list", error)

    def not_ready_reason(self) -> str | None:
        """Why no pod can be placed now, if none can."""
        for informer in self._essential:
            if not informer.is_synced:
                return f"the cache of {informer.resource.plural} has not synced"
            if informer.age() > self._stale_after:
                return f"the cache of {informer.resource.plural} is stale"
        return None if self._synced else "waiting for the first answers of the optional sources"

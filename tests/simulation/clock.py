"""An event loop on a virtual clock, whose processes can be paused and killed."""

import asyncio
import contextvars
import heapq
import itertools
from contextlib import contextmanager
from unittest.mock import patch

from cachetools import TTLCache

EPOCH = 1_800_000_000
_PROCESS = contextvars.ContextVar("process", default=None)


class _Step:
    """Much lighter than asyncio's handles, of which a story makes tens of thousands."""

    __slots__ = "arguments", "callback", "context"

    def __init__(self, callback, arguments, context):
        self.callback, self.arguments = callback, arguments
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.callback = None


class Loop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now, self.errors = 0.0, []
        self._agenda, self._order = [], itertools.count()

    def time(self):
        return self.now

    def call_at(self, when, callback, *arguments, context=None):
        heapq.heappush(self._agenda, (when, next(self._order), step := _Step(callback, arguments, context)))
        return step

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self.now + delay, callback, *arguments, context=context)

    def call_soon(self, callback, *arguments, context=None):
        return self.call_at(self.now, callback, *arguments, context=context)

    def happen(self, delay, callback, *arguments):
        """Outside every process, so whatever becomes of the caller."""
        self.call_later(delay, callback, *arguments, context=contextvars.Context())

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, *, name=None, context=None, **_):
        task = asyncio.Task(coroutine, loop=self, context=context)
        if process := (context.get(_PROCESS) if context else _PROCESS.get()):
            process.tasks[task] = None
            task.add_done_callback(lambda _: process.tasks.pop(task), context=contextvars.Context())
        return task

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        self.errors.append(context.get("exception") or AssertionError(context["message"]))

    def run_for(self, seconds):
        end = self.now + seconds
        while self._agenda and self._agenda[0][0] <= end:
            when, _, step = heapq.heappop(self._agenda)
            if step.callback is None:
                continue
            self.now = max(when, self.now)
            if (process := step.context.get(_PROCESS)) and process.paused_until > self.now:
                heapq.heappush(self._agenda, (process.paused_until, next(self._order), step))
            else:
                step.context.run(step.callback, *step.arguments)
            if self.errors:
                raise self.errors.pop()
        self.now = end

    @contextmanager
    def running(self):
        def clock():
            return self.now

        # Work takes no time. A TTLCache took the real clock as its default when it was imported.
        clocks = {"time": lambda: EPOCH + self.now, "monotonic": clock, "perf_counter": clock, "process_time": float}
        defaults, TTLCache.__init__.__defaults__ = TTLCache.__init__.__defaults__, (clock, None)
        asyncio._set_running_loop(self)
        try:
            with patch.multiple("time", **clocks):
                yield self
        finally:
            TTLCache.__init__.__defaults__ = defaults
            asyncio._set_running_loop(None)


class Process:
    def __init__(self, loop):
        self.loop, self.tasks = loop, {}
        self.paused_until, self.is_alive = 0.0, True

    def start(self, coroutine):
        context = contextvars.Context()
        context.run(_PROCESS.set, self)
        return self.loop.create_task(coroutine, context=context)

    def watch_over(self, coroutine):
        """Nobody awaits it, so its failure ends the run."""

        def report(task):
            if not task.cancelled() and task.exception():
                self.loop.errors.append(task.exception())

        self.start(coroutine).add_done_callback(report, context=contextvars.Context())

    def kill(self):
        self.is_alive = False
        for task in list(self.tasks):
            task.cancel()

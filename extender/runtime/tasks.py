"""Background work that outlasts its own faults."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping

from extender.runtime import metrics
from extender.runtime.pacing import backoff

log = logging.getLogger(__name__)

TICK = 0.25
Job = Callable[[], Awaitable[None]]


async def keep_running(name: str, job: Job) -> None:
    """Starts the job again whenever it fails."""
    restarts = metrics.TASK_RESTARTS.labels(name)
    for failures in itertools.count(1):
        try:
            return await job()
        except Exception:
            log.exception("the task %s failed, and is started again", name)
            restarts.inc()
        await asyncio.sleep(backoff(failures))


async def keep_all_running(jobs: Mapping[str, Job]) -> None:
    async with asyncio.TaskGroup() as tasks:
        for name, job in jobs.items():
            tasks.create_task(keep_running(name, job))


async def run_while(holds: Callable[[], bool], job: Job) -> None:
    """Start the job afresh each time the condition becomes true, and cancel it when it no longer is."""
    while True:
        while not holds():
            await asyncio.sleep(TICK)
        task = asyncio.ensure_future(job())
        try:
            while holds():
                await asyncio.sleep(TICK)
        finally:
            task.cancel()
            await asyncio.wait([task])

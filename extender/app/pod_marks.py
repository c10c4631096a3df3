"""Takes our annotations off the pods at an uninstall, and puts their own deletion costs back."""

import asyncio

from extender.kube import objects
from extender.kube.client import Client, decode, ignoring
from extender.kube.pods import RETRY_ANNOTATION, pod_patch
from extender.kube.resources import PODS
from extender.state.config import SAMPLED_SUFFIX
from extender.state.pods.pods import (
    DELETION_COST,
    PREVIOUS_COST,
    PREVIOUS_LABELS,
    STEERED,
    UNIT_AFFINITY,
    UNIT_ANNOTATION,
)

_OURS = UNIT_ANNOTATION, PREVIOUS_COST, PREVIOUS_LABELS, UNIT_AFFINITY, STEERED, RETRY_ANNOTATION
_AT_ONCE = 16


def _changes(metadata: objects.Metadata) -> dict[str, str | None]:
    annotations = metadata.annotations
    changes: dict[str, str | None] = {key: None for key in _OURS if key in annotations}
    if UNIT_ANNOTATION in annotations:
        changes[DELETION_COST] = annotations.get(PREVIOUS_COST)
    return changes


async def unmark_pods(client: Client, scheduler_name: str) -> int:
    """Returns how many it changed. Raises ApiError."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def unmark(pod: objects.Pod) -> bool:
        if annotations := _changes(pod.metadata):
            async with turns:
                with ignoring(404, 409):
                    await client.send(*pod_patch(pod.metadata, annotations=annotations))
        return bool(annotations)

    count = 0
    for name in (scheduler_name, scheduler_name + SAMPLED_SUFFIX):
        async for page in client.pages(PODS.at(), fieldSelector=f"spec.schedulerName={name}"):
            count += sum(await asyncio.gather(*(unmark(decode(raw, objects.Pod)) for raw in page.items or ())))
    return count

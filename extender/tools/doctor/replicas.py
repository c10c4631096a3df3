"""Whether an installation runs, and has a leader."""

import asyncio
import time
from collections.abc import Iterator

from extender.base.terminal import counted
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import LEASES
from extender.tools.doctor.findings import Finding, Level, Shell
from extender.tools.doctor.installations import Installation, OwnPod

_RENEWAL_SECONDS = 3  # kube-scheduler renews every 2


def _is_ready(pod: OwnPod) -> bool:
    return objects.condition(pod.status.conditions, "Ready").holds


def _why_not_ready(pod: OwnPod, shell: Shell) -> tuple[str, str]:
    """And the command that tells more."""
    where = f"pod/{pod.metadata.name}", f"--namespace={pod.namespace}"
    if (scheduling := objects.condition(pod.status.conditions, "PodScheduled")).fails:
        return f"has no node: {scheduling.message}", shell.kubectl("describe", *where)
    for one in (one for one in pod.status.container_statuses if not one.ready):
        waiting, logs = one.state.waiting, ("logs", *where, f"--container={one.name}", "--tail=30")
        if waiting is None:
            return f"runs {one.name}, which is not ready", shell.kubectl(*logs)
        words = (*logs, "--previous") if waiting.reason == "CrashLoopBackOff" else ("describe", *where)
        return f"has {one.name} in {waiting.reason}", shell.kubectl(*words)
    return "has not started", shell.kubectl("describe", *where)


def check_replicas(one: Installation, shell: Shell) -> Iterator[Finding]:
    ready, namespace = sum(map(_is_ready, one.pods)), f"--namespace={one.namespace}"
    head = f"{one.key} is {'in shadow mode' if one.is_shadow else 'live'}"
    if one.replicas == 0:
        count = 1 if one.is_shadow else 2
        command = shell.kubectl("scale", f"deployment/{one.name}", namespace, f"--replicas={count}")
        yield Finding("install", Level.PROBLEM, f"{head}, but is scaled to 0", command)
    elif not one.pods:
        command = shell.kubectl("get", "events", namespace, "--field-selector=reason=FailedCreate")
        yield Finding("install", Level.PROBLEM, f"{head}, but has no pod", command)
    elif ready:
        yield Finding("install", Level.OK, f"{head}, with {counted(ready, 'ready replica')}")
    for pod in (pod for pod in one.pods if not _is_ready(pod)):
        why, command = _why_not_ready(pod, shell)
        text = f"The replica {pod.key} {why}" if ready else f"{head}, but no replica is ready: {pod.key} {why}"
        yield Finding("install", Level.NOTE if ready else Level.PROBLEM, text, command)


def check_version(one: Installation, shell: Shell) -> Iterator[Finding]:
    if one.other_version:
        text = (
            f"{one.key} runs {one.other_version}. What follows is what this version would do, and its rights are not "
            "checked. CHANGELOG.md has the steps to upgrade"
        )
        yield Finding("install", Level.NOTE, text, one.upgrade(shell, "image.tag="))


async def _holder(client: Client, namespace: str, name: str) -> str | None:
    """A renewal that looks old is waited for, as this machine's clock may be wrong. Raises ApiError."""
    spec = (await client.get(LEASES.at(namespace, name), objects.Lease)).spec
    if spec.holder_identity and abs(time.time() - objects.epoch(spec.renew_time)) > spec.lease_duration_seconds:
        await asyncio.sleep(_RENEWAL_SECONDS)
        later = (await client.get(LEASES.at(namespace, name), objects.Lease)).spec
        return None if later.renew_time == spec.renew_time else later.holder_identity
    return spec.holder_identity


async def check_lease(client: Client, one: Installation, shell: Shell) -> list[Finding]:
    if not (lease := one.object_in("--follow-lease")):
        return []
    key = "/".join(lease)
    try:
        holder = await _holder(client, *lease)
    except ApiError as error:
        if error.status != 404:
            return [Finding("leader", Level.UNCHECKED, f"The Lease {key} cannot be read: {error}")]
        holder = None
    if holder:
        return [Finding("leader", Level.OK, f"{holder.partition('_')[0]} holds the Lease {key}")]
    logs = "logs", f"deployment/{one.name}", f"--namespace={one.namespace}", "--container=kube-scheduler", "--tail=30"
    command = shell.kubectl(*logs) if one.pods else None
    return [Finding("leader", Level.PROBLEM, f"Nobody holds the Lease {key}, so no pod of ours is placed", command)]

"""Runs the checks, on a live cluster or on files."""

import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path

from extender.features.feature import handlers, pollers
from extender.features.load.config import LoadConfig
from extender.features.registry import Config, new_cluster
from extender.kube.client import ApiError, Client, connect
from extender.runtime.caches import read_once
from extender.state import Cluster
from extender.state.schedulers import Schedulers
from extender.tools.doctor import batch, detection, workloads
from extender.tools.doctor.findings import CHART, Finding, Level, Report, Shell
from extender.tools.doctor.installations import Installation, find_installations
from extender.tools.doctor.registrations import check_crd, check_webhook
from extender.tools.doctor.replicas import check_lease, check_replicas, check_version
from extender.tools.doctor.rights import check_rights, own_user
from extender.tools.explain.installed import USUAL_NAME, config_in, for_this_machine
from extender.tools.manifests import load_manifests, read_manifests

_IN_THE_IMAGE = "/opt/extender/bin/extender"


def _not_installed(refusal: ApiError | None, shell: Shell) -> Finding:
    if refusal:
        return Finding("install", Level.PROBLEM, f"No pod of the chart runs. Its Deployment is not known: {refusal}")
    install = shell.helm("install", USUAL_NAME, CHART, f"--namespace={USUAL_NAME}", "--create-namespace")
    text = "The chart is not installed. This installs it in shadow mode, which places no pod"
    image = '--set=image.repository="${IMAGE:?set IMAGE to the repository that you pushed the image to}"'
    return Finding("install", Level.NOTE, text, f"{install} --set=shadow.enabled=true --wait {image}")


def _of_the_model(
    cluster: Cluster, names: list[str], main: Installation | None, shell: Shell, *, hides_prometheus: bool = False
) -> Iterator[Finding]:
    """`names` are those of our schedulers, as far as any is known to run."""
    cluster.advance(now := time.time())
    ours = Schedulers(names[0] if names else None)
    for name in names:
        ours.note(name)
    yield from detection.check_ips(cluster)
    yield from detection.check_stuck_pods(cluster, shell)
    yield from detection.check_autoscalers(cluster)
    yield from detection.check_load(cluster, main, shell, now, hides_prometheus=hides_prometheus)
    yield from batch.check_overcommit(cluster)
    yield from batch.check_agents(cluster, shell)
    if names:
        has_webhook = bool(main is None or main.flag("--webhook-listen"))
        yield workloads.check_use(cluster, names[0], ours, shell, has_webhook=has_webhook)
    yield from workloads.check_policies(cluster, names[0] if names else None, ours, shell)
    if names:
        yield from workloads.check_typos(cluster, names[0], ours, shell)
        yield from workloads.check_pending(cluster, ours, shell, now)
    yield from workloads.check_objects(cluster)


async def _of_a_live_cluster(client: Client, given: Config | None, shell: Shell) -> AsyncIterator[Finding]:
    (everyone, refusal), user = await find_installations(client), await own_user(client)
    installations = [one for one in everyone if one.user == user] or everyone
    main, config, names = next(iter(installations), None), given, list[str]()
    if main is None:
        yield _not_installed(refusal, shell)
    for one in installations:
        of_lease = await check_lease(client, one, shell)
        for finding in (*check_replicas(one, shell), *check_version(one, shell), *of_lease):
            yield finding
        own = given if one is main else None
        try:
            own = own or await config_in(client, one.namespace, one.name)
        except ApiError as error:
            text = f"The config of {one.key} is not known, so nor are the rights that it needs; pass --config: {error}"
            yield Finding("config", Level.PROBLEM if error.status == 404 else Level.UNCHECKED, text)
        except ValueError as error:
            yield Finding("config", Level.PROBLEM, f"The ConfigMap {one.key} is not valid: {error}", one.upgrade(shell))
        if own and not one.other_version:  # whose rights would be others
            yield await check_rights(client, one, own, shell, is_us=one.user == user)
        config = own if one is main else config
        if not one.is_shadow:
            lease = one.object_in("--follow-lease")
            names.append((own and own.scheduler_name) or (lease[1] if lease else USUAL_NAME))
            yield await check_webhook(client, one, names[-1], shell)
    if main is None and given and given.scheduler_name:
        names.append(given.scheduler_name)
    if main and main.user == user and not shell.kubeconfig:
        where = f"deployment/{main.name}", f"--namespace={main.namespace}", "--container=extender"
        shell = replace(shell, launcher=("kubectl", "exec", *where, "--", _IN_THE_IMAGE))
    if main or given:  # otherwise the install adds it
        yield await check_crd(client, shell)
    config = config or Config()
    cluster = new_cluster(given or for_this_machine(config))
    for loss in await read_once(client, handlers(cluster), pollers(cluster, client), cluster.problems):
        yield Finding("reading", Level.UNCHECKED, loss)
    is_replaced = config.load.source == "prometheus" or cluster.usage.source != "metrics-server"
    hides_prometheus = cluster.config[LoadConfig] != config.load and config.load.source in ("auto", "prometheus")
    for finding in _of_the_model(cluster, names, main, shell, hides_prometheus=hides_prometheus and is_replaced):
        yield finding


async def examine_live(config: Config | None, shell: Shell) -> Report:
    findings = []
    async with connect(shell.kubeconfig, shell.context) as client:
        try:
            async for finding in _of_a_live_cluster(client, config, shell):
                findings.append(finding)
        except ApiError as error:
            findings.append(Finding("reading", Level.PROBLEM, f"The cluster cannot be read: {error}"))
    return Report.of(findings)


def examine_files(config: Config, files: list[Path], shell: Shell) -> Report:
    cluster = new_cluster(config)
    load_manifests(cluster, read_manifests(files), time.time())
    is_used = any(pod.scheduler.startswith(USUAL_NAME) for pod in cluster.pods.values())
    names = [name] if (name := config.scheduler_name or (USUAL_NAME if is_used else None)) else []
    unseen = Finding("install", Level.UNCHECKED, "Files do not show the replicas, their rights, the webhook or the CRD")
    return Report.of([unseen, *_of_the_model(cluster, names, None, shell)])

"""The running agent: its watches, its rounds, and what it says of itself."""

import asyncio
import logging
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from extender.base.problems import Problems
from extender.features.qos.agent.cgroups import Kubepods, Unservable
from extender.features.qos.agent.pods import Pod
from extender.features.qos.agent.rounds import Rounds
from extender.features.qos.settings import Settings, fault_in
from extender.features.slo_config import KOORDINATOR_RUNS, SloConfig
from extender.kube import objects
from extender.kube.client import Client, connect
from extender.kube.resources import NODES, PODS
from extender.runtime.handler import EventHandler, by_name, kept_in
from extender.runtime.informer import Informer
from extender.runtime.tasks import keep_all_running

log = logging.getLogger(__name__)

_INTERVAL = 1  # systemd and the runtime set files back at any time
_WATCH_SECONDS = 120  # longer than the extender's, as there is one on every node


class Agent:
    def __init__(self, client: Client, node: str, mount: Path, report: Path | None) -> None:
        self._node, self._mount, self._report = node, mount, report
        self._problems = Problems()
        self._slo = SloConfig(self._problems)
        self._nodes: dict[str, objects.Node] = {}
        self._pods: dict[str, Pod] = {}
        self._rounds: Rounds | None = None
        self._is_due = asyncio.Event()
        self._said: list[str] | None = None
        own_node = NODES.at().asking(fieldSelector=f"metadata.name={node}")
        own_pods = PODS.at().asking(fieldSelector=f"spec.nodeName={node}")
        handlers: list[EventHandler[Any]] = [
            kept_in(self._nodes, NODES, objects.Node, lambda one: one, key=by_name, part=own_node),
            EventHandler(PODS, Pod, self._set_pod, self._remove_pod, self._pods.keys, part=own_pods),
            *self._slo.handlers(),
        ]
        self._informers = [Informer(client, one, self._problems, _WATCH_SECONDS) for one in handlers]

    def _set_pod(self, pod: Pod, _now: float) -> None:
        self._pods[pod.key] = pod
        self._problems.note(PODS.kind, pod.key, fault_in(pod.metadata.annotations))
        if pod.is_resizing:  # the kubelet is about to write
            self._is_due.set()

    def _remove_pod(self, key: str, _now: float) -> None:
        self._pods.pop(key, None)
        self._problems.note(PODS.kind, key, "")

    async def run(self) -> None:
        try:
            await keep_all_running({one.name: one.run for one in self._informers} | {"rounds": self._keep_cgroups})
        finally:
            for failure in self._rounds.kubepods.carry_out({}) if self._rounds else ():
                log.warning("not restored: %s", failure)

    async def _keep_cgroups(self) -> None:
        while True:
            self._is_due.clear()
            self._say(self._round())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), _INTERVAL)

    def _round(self) -> list[str]:
        """Returns what keeps the node from being served in full. Without the API server, it goes by what it knows."""
        try:
            self._rounds = self._rounds or Rounds(Kubepods(self._mount))
        except Unservable as reason:
            return [str(reason)]
        if unread := [one for one in self._informers if not one.is_synced]:
            return [str(unread[0].error or "the API server has not answered yet")]
        if self._slo.has_koordinator:
            return [KOORDINATOR_RUNS, *self._rounds.kubepods.carry_out({})]
        if (node := self._nodes.get(self._node)) is None:
            return ["the cluster has no node of that name"]
        settings = Settings(self._slo, node.metadata.labels)
        return self._rounds.run(node, list(self._pods.values()), settings, time.monotonic())

    def _say(self, problems: list[str]) -> None:
        if problems != self._said:
            self._said = problems
            text = f"{self._node} is not served in full: {'; '.join(problems[:3])}" if problems else ""
            log.log(logging.WARNING if text else logging.INFO, "%s", text or f"serving {self._node}")
            if self._report:
                self._report.write_text(text)


async def serve(node: str, mount: Path, report: Path | None, kubeconfig: Path | None) -> None:
    """Runs until SIGTERM or SIGINT, and then restores what it has changed."""
    main = asyncio.current_task()
    assert main
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, main.cancel)
    try:
        async with connect(kubeconfig) as client:
            await Agent(client, node, mount, report).run()
    except asyncio.CancelledError:
        log.info("stopped")

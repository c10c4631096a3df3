"""The `extender agent` command. It starts without the others, whose imports would triple its memory."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from extender.app.command_line import Kubeconfig, LogLevel, log_as_a_service, named, new_app
from extender.base.errors import InputError
from extender.features.qos.agent.service import serve

app = new_app()


@app.callback()
def _extender() -> None:
    """Makes the one command a subcommand."""


@app.command()
def agent(
    node: Annotated[str, typer.Option(help="The name of the node that it runs on.", metavar="NAME")],
    cgroups: Annotated[Path, named("FOLDER", "Where that node's cgroups are mounted.")] = Path("/sys/fs/cgroup"),
    report: Annotated[Path | None, named("FILE", "Keep here why the node is not served; empty if it is.")] = None,
    kubeconfig: Kubeconfig = None,
    log_level: Annotated[LogLevel, typer.Option(help="How much is logged.")] = "info",
) -> None:
    """Apply CPU Burst, and CPU and memory QoS, to the pods of one node. Restores what it changed when it stops."""
    log_as_a_service(log_level)
    if report:
        try:
            report.write_text("starting")
        except OSError as error:
            raise InputError(f"{report}: {error.strerror}") from None
    asyncio.run(serve(node, cgroups, report, kubeconfig))

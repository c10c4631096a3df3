"""Runs the benchmarks, or those named, and writes bench/results."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown

from bench import (
    isolation,
    limit,
    overcommit,
    planning,
    recommend,
    regression,
    report,
    rollouts,
    scaling,
    simulation,
    throughput,
    verbs,
)
from bench.rig import HERE, Rig
from tests.support.processes import MissingProgram

PARTS = {
    "verbs": verbs.run,
    "throughput": throughput.run,
    "limit": limit.run,
    "isolation": isolation.run,
    "regression": regression.run,
    "scaling": scaling.run,
    "simulator": simulation.speed,
    "traces": simulation.traces,
    "rollouts": rollouts.spreading,
    "uneven": rollouts.in_uneven_zones,
    "recreate": rollouts.recreating,
    "packing": rollouts.packing,
    "relief": rollouts.relief,
    "early-relief": rollouts.early_relief,
    "planning": planning.run,
    "consolidation": rollouts.consolidation,
    "targets": recommend.accuracy,
    "profiling": recommend.overhead,
    "overcommit": overcommit.on_traces,
    "offers": overcommit.at_scale,
}


def main(wanted: list[str]) -> None:
    if not set(wanted) <= set(PARTS):
        sys.exit(f"expected some of: {' '.join(PARTS)}")
    console, results, sections, skipped = Console(log_path=False), HERE / "results", [], []
    results.mkdir(exist_ok=True)
    for number, name in enumerate(wanted, 1):
        prefix = f"{name} ({number} of {len(wanted)}):"
        with tempfile.TemporaryDirectory() as folder, Rig(Path(folder), partial(console.log, prefix)) as rig:
            try:
                sections.append(PARTS[name](rig))
            except MissingProgram as error:
                skipped.append(f"{name} was skipped: {error}")
        (results / "report.md").write_text(report.as_markdown(sections))
    report.plot(sections, results / "report.png")
    console.print(Markdown(report.as_markdown(sections)), *skipped, f"Written to {results}", sep="\n")


main(sys.argv[1:] or list(PARTS))

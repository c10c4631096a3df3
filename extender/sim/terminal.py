"""A comparison in the terminal: progress while it runs, then a table."""

from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Table
from rich.text import Text

from extender.sim.compare import Comparison, compare
from extender.sim.setting import Setting

WORSE = "* worse than the best of the columns to the left of extender"


def compare_with_progress(setting: Setting, seed: int) -> Comparison:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        tasks: dict[str, TaskID] = {}

        def show(name: str, share: float) -> None:
            if name not in tasks:
                tasks[name] = progress.add_task(name, total=1)
            progress.update(tasks[name], completed=share)

        return compare(setting, seed, show)


def print_table(comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    table = Table(box=None, pad_edge=False)
    table.add_column("Simulated", overflow="fold")
    for name in comparison.results:
        table.add_column(name, justify="right", overflow="fold")
    rows = list(comparison.rows())
    for label, cells, worse in rows:
        marked = (Text(f"*{cell}", "red") if bad else Text(cell) for cell, bad in zip(cells, worse, strict=True))
        table.add_row(Text(label), *marked)
    if description := comparison.setting.scenario.description.strip():
        console.print(description, end="\n\n")
    console.print(table)
    for note in [WORSE] * any(any(row.worse) for row in rows) + comparison.notes:
        console.print(note)

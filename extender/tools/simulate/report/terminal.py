"""A comparison in the terminal: progress while it runs, then the summary and the table."""

from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Table
from rich.text import Text

from extender.base.escapes import printable
from extender.base.terminal import Terminal, table_of
from extender.tools.simulate.compare import Comparison, compare
from extender.tools.simulate.report.money import headline, savings_sheet
from extender.tools.simulate.report.summary import summarise
from extender.tools.simulate.report.table import TODAY, WORSE, legend
from extender.tools.simulate.scenario.setting import Setting

_WIDTH_FOR_RANGES = 120


def compare_with_progress(setting: Setting, seed: int) -> Comparison:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        tasks: dict[str, TaskID] = {}

        def show(name: str, share: float) -> None:
            if name not in tasks:
                tasks[name] = progress.add_task(name, total=1)
            progress.update(tasks[name], completed=share)

        return compare(setting, seed, show, with_noise=True)


def print_table(comparison: Comparison) -> None:
    console = Terminal(160)
    if description := comparison.setting.scenario.description.strip():
        console.print(description, end="\n\n")
    if savings := comparison.savings:
        sheet = savings_sheet(savings)
        console.print(Text(printable(comparison.setting.title), "bold"), headline(savings), "", sep="\n")
        console.print(table_of(sheet.header, sheet.rows, "fold"), "", *savings.notes, "", sep="\n")
    for topic, text in summarise(comparison.table):
        console.print(Text.assemble((f"{topic}. ", "bold"), printable(text)))
    table, has_today = Table(box=None, pad_edge=False), comparison.today is not None
    table.add_column("" if has_today else "Simulated", overflow="fold")
    simulated = [f"{name}\nsimulated" if has_today else name for name in comparison.results]
    for heading in [f"{TODAY}\nmeasured"] * has_today + simulated:
        table.add_column(heading, justify="right", overflow="fold")
    rows, has_room = list(comparison.rows()), console.width >= _WIDTH_FOR_RANGES
    for row in rows:
        cells = (
            Text.assemble((mark + cell, "red" * (mark == WORSE)), (f" ({span})" if span and has_room else "", "dim"))
            for mark, cell, span in zip(row.marks, row.cells, row.ranges, strict=True)
        )
        table.add_row(printable(row.label), *[row.today] * has_today, *cells)
    console.print("", table, "")
    if has_room and any(any(row.ranges) for row in rows):
        console.print(f"( ) the lowest and the highest of {comparison.table.seed_count} seeds")
    for note in legend(rows) + comparison.notes:
        console.print(printable(note))

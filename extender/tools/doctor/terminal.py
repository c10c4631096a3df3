"""The findings, for a person."""

from extender.base.escapes import printable
from extender.base.terminal import Terminal
from extender.tools.doctor.findings import Level, Report, counted

_STYLES = {Level.PROBLEM: "bold red", Level.UNCHECKED: "yellow"}


def print_report(report: Report) -> None:
    console = Terminal()
    for one in report.findings:  # with no line breaks of ours, so that a command can be pasted
        console.print(
            f"{one.level:<10}{one.check:<11}{printable(one.text)}", style=_STYLES.get(one.level), soft_wrap=True
        )
        if one.command:
            console.print(f"{'':<21}{printable(one.command)}", soft_wrap=True)
    status = f"Found {counted(report.problems, 'problem')}." if report.problems else "Found nothing wrong."
    console.print(
        f"\n{status}" + (f" {counted(report.unchecked, 'thing')} could not be checked." * bool(report.unchecked))
    )

"""The findings, for a person."""

from extender.base.escapes import printable
from extender.base.terminal import Terminal, counted
from extender.tools.doctor.findings import Level, Report

_STYLES = {Level.PROBLEM: "bold red", Level.UNCHECKED: "yellow"}


def print_report(report: Report) -> None:
    console = Terminal()
    for one in report.findings:  # with no line breaks of ours, so that a command can be pasted
        line = f"{one.level:<10}{one.check:<11}{printable(one.text)}"
        console.print(line, style=_STYLES.get(one.level), soft_wrap=True)
        if one.command:
            console.print(f"{'':<21}{printable(one.command)}", soft_wrap=True)
    found = f"Found {counted(report.problems, 'problem')}." if report.problems else "Found nothing wrong."
    unchecked = f" {counted(report.unchecked, 'thing')} could not be checked." if report.unchecked else ""
    console.print(f"\n{found}{unchecked}")

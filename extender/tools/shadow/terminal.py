"""The summary for a person."""

from extender.base.terminal import Terminal, table_of
from extender.tools.shadow.judgement import AGREED, REFUSED, UNCOMPARED
from extender.tools.shadow.ledger import ByRule, ByWorkload, Counts, Summary

_WORKLOADS_SHOWN = 20


def _why(line: ByRule) -> str:
    if line.result == REFUSED:
        return f"{line.rule}: {line.reason}"
    if line.rule == UNCOMPARED:
        return "the pod's other choices are not known"
    return "" if line.result == AGREED else f"another node was better on {line.rule}"


def _rule_row(line: ByRule) -> list[object]:
    return [line.result, _why(line), line.pods, line.ran_hot, line.got_no_ip, line.example]


def _workload_row(line: ByWorkload) -> list[object]:
    refused = ", ".join(f"{count} {rule}" for rule, count in line.refused_by.items()) or 0
    return [line.workload, line.agreed, line.allowed, refused, line.ran_hot, line.got_no_ip, line.would_evict]


def _headline(since: str, total: Counts) -> str:
    if not total.pods:
        return f"No pod has been bound since {since}. Pods that were running before are not judged."
    return (
        f"{total.pods:,} {'pod has' if total.pods == 1 else 'pods have'} been bound since {since}. "
        f"We would have picked the same node for {total.agreed:,}, "
        f"allowed it for {total.allowed:,}, and refused it for {total.refused:,}.\n"
        f"{total.ran_hot:,} were then on a hot node, and {total.got_no_ip:,} got no IP."
    )


def print_summary(summary: Summary) -> None:
    console = Terminal()
    console.print(_headline(summary.since, summary.total))
    if summary.bill:
        console.print(str(summary.bill))
    if summary.would_evict:
        console.print(f"We would have evicted {summary.would_evict:,} pods; the log has each, with its destination.")
    if summary.by_rule:
        header = ["By rule", "Why", "Pods", "Ran hot", "No IP", "Latest"]
        console.print("", table_of(header, map(_rule_row, summary.by_rule)), sep="\n")
    if workloads := summary.by_workload:
        header = ["By workload", "Agreed", "Allowed", "Refused", "Ran hot", "No IP", "Would evict"]
        console.print("", table_of(header, map(_workload_row, workloads[:_WORKLOADS_SHOWN])), sep="\n")
    if len(workloads) > _WORKLOADS_SHOWN:
        console.print(f"and {len(workloads) - _WORKLOADS_SHOWN:,} more, which --json lists")
    if summary.notes:
        console.print("", "Notes", *(f"  - {note}" for note in summary.notes), sep="\n")

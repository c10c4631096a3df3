"""An explanation, for a person."""

from collections.abc import Iterable, Sequence

from rich.padding import Padding

from extender.base.terminal import Terminal, table_of
from extender.kube.resources import kind_of_policy
from extender.tools.explain.explanation import Explanation, RankedNode, UnitState
from extender.tools.explain.node import NodeExplanation

_NODES_SHOWN = 3
_SWITCHES = {"drain": "assistDrains.enabled", "hot-node": "enabled", "consolidation": "consolidate.enabled"}


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Padding:
    return Padding(table_of(header, rows, "fold"), (0, 0, 0, 2), expand=False)


def _unit_row(unit: UnitState) -> list[object]:
    pods = f"{unit.pods}" if unit.max is None else f"{unit.pods} of {unit.max}"
    pods += f" ({unit.share} of {unit.share_of})" if unit.share else ""
    counts = ", ".join([pods, *(f"{name} {used}" for name, used in unit.resources.items())])
    return [unit.number, unit.selects, unit.nodes, counts, unit.outcome]


def _node_row(node: RankedNode, names: list[str]) -> list[object]:
    use = f"{node.cpu_percent:.0f}%, {node.memory_percent:.0f}%" + ("" if node.has_reading else " (estimated)")
    replicas, shares = f"{node.replicas_in_zone}, {node.replicas_on_node}", [node.scores[name] for name in names]
    return [node.rank, node.name, node.behind_on or "", sum(shares), *shares, replicas, node.pods, node.cache, use]


def _headline(one: Explanation) -> str:
    where = f" is on {one.current_node}. Placed now, it" if one.current_node else ""
    if one.cause:
        return f"{one.pod}{where} would stay Pending: {one.cause}."
    unit = f", in unit {one.unit}" if one.unit else ""
    return f"{one.pod}{where} could go to {one.passing} of {one.nodes} nodes{unit}. The best is {one.best[0].name}."


def print_explanation(one: Explanation) -> None:
    console = Terminal()
    console.print(_headline(one), style="bold")
    console.print(f"\n{kind_of_policy(one.policy).kind}: {one.policy}" if one.policy else "\nResourcePolicy: none")
    if one.units:
        console.print(_table(["Unit", "Selects", "Nodes", "Pods", "Outcome"], map(_unit_row, one.units)))
    if one.datasets:
        console.print(f"Datasets: {', '.join(one.datasets)}")
    is_learnt = one.estimate.source == "replicas"
    basis = "what its workload's replicas use" if is_learnt else "its spec, as no ready replica is measured"
    console.print(f"Estimated use: {one.estimate.cpu} of CPU and {one.estimate.memory} of memory, from {basis}")
    if one.best:
        console.print("\nBest nodes, but for that" if one.cause else "\nBest nodes")
        names = [name for name in one.best[0].scores if any(node.scores[name] for node in one.best)]
        header = ["", "Node", "Behind on", "Points", *names, "Replicas in zone, on node", "Pods", "Cache"]
        console.print(_table([*header, "CPU, memory before the pod"], (_node_row(node, names) for node in one.best)))
        if one.best[1:]:
            decided = f"Decided by {one.decided_by}." if one.decided_by else "The first two are equal."
            console.print(f"  {decided}" + " Points are the sum of the scores beside them." * bool(names))
        if limits := [ips for ips in one.ip_limits if any(ips.node == node.name for node in one.best)]:
            rows = ([ips.node, f"{ips.used} of {ips.limit}", f"{ips.source}: {ips.basis}"] for ips in limits)
            console.print("", _table(["Node", "IPs in use", "Source"], rows), sep="\n")
    if one.refused:
        console.print("\nRefused")
    for group in one.refused:
        console.print(f"  {group.count} {group.reason} [{group.rule}]")
        for node in group.nodes[:_NODES_SHOWN]:
            console.print(f"      {node.name}{': ' if node.figures else ''}{node.figures}")
        if group.count > _NODES_SHOWN:
            console.print(f"      and {group.count - _NODES_SHOWN} more")
    for title, lines in (
        ("What would have to change", one.would_have_to_change),
        ("Asked of the autoscaler", [asked.summary for asked in one.asked_to_grow]),
        ("Notes", one.notes),
    ):
        if lines:
            console.print("\n".join(["", title, *(f"  - {line}" for line in lines)]))


def print_node(one: NodeExplanation) -> None:
    console = Terminal()
    console.print(f"{one.node} {one.verdict}.", style="bold")
    if one.cpu_percent is not None:
        console.print(f"It uses {one.cpu_percent:.0f}% of its CPU and {one.memory_percent:.0f}% of its memory.")
    if not one.is_switched_on:
        console.print(f"Nothing is moved for that, as rebalance.{_SWITCHES[one.purpose]} is off.")
    if one.pods:
        rows = ([pod.name, pod.way or "stays", pod.stays_because or pod.destination or ""] for pod in one.pods)
        console.print("", _table(["Pod", "Would be", "Where to, or why"], rows), sep="\n")

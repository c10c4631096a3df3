"""The savings, and the costs by namespace and workload, as the cells of tables."""

from typing import NamedTuple

from extender.features.prices.bill import money
from extender.tools.simulate.report.rounding import plain
from extender.tools.simulate.savings.owners import Share
from extender.tools.simulate.savings.savings import Line, Savings

_MOST_SHARES = 25
_UNKNOWN = "–"


class Sheet(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    left_out: int = 0


def _cells(line: Line, today: Line, currency: str) -> list[str]:
    cost, saving = (
        _UNKNOWN if one is None else money(one, currency, line.is_estimate)
        for one in (line.cost_per_month, line.saving_per_month)
    )
    share = _UNKNOWN
    if line.saving_per_month is not None and today.cost_per_month:
        share = f"{round(100 * line.saving_per_month / today.cost_per_month)}%"
    changes = (None, None) if line is today else (line.moves, line.pods_rolled)
    counts = (_UNKNOWN if one is None else f"{one:,}" for one in (line.nodes, line.hot_nodes, *changes))
    nodes, hot, moves, rolled = counts
    cpu = _UNKNOWN if line.mean_cpu_percent is None else f"{line.mean_cpu_percent:.0f}%"
    return [line.title, cost, saving, share, nodes, hot, cpu, moves, rolled, line.setting]


def savings_sheet(savings: Savings) -> Sheet:
    header = ["", "Cost a month", "Saving", "Of today's", "Nodes", "Hot nodes", "Mean CPU", "Pods moved"]
    header += ["Pods rolled out", "Turned on by"]
    return Sheet(header, [_cells(one, savings.lines[0], savings.today.currency) for one in savings.lines])


def shares_sheet(title: str, shares: list[Share], savings: Savings, is_measured: bool) -> Sheet:
    def cells(one: Share) -> list[str]:
        cost, unused = map(savings.today.money, (one.cost_per_month, one.unused_per_month))
        cores, gib, unused = (plain(one.used_cores), plain(one.used_gib), unused) if is_measured else [_UNKNOWN] * 3
        return [
            one.name,
            f"{one.pods:,}",
            plain(one.requested_cores),
            cores,
            plain(one.requested_gib),
            gib,
            cost,
            unused,
        ]

    header = [
        title,
        "Pods",
        "Cores requested",
        "Cores used",
        "GiB requested",
        "GiB used",
        "Cost a month",
        "Of it unused",
    ]
    return Sheet(header, [*map(cells, shares[:_MOST_SHARES])], max(len(shares) - _MOST_SHARES, 0))

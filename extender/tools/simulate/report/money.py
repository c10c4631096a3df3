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


def headline(savings: Savings) -> str:
    is_measured = savings.lines[0].hot_nodes is not None
    return "Nothing was measured, so idle means not requested. " * (not is_measured) + str(savings.today)


def _count(number: int | None) -> str:
    return _UNKNOWN if number is None else f"{number:,}"


def _cells(line: Line, today: Line, currency: str) -> dict[str, str]:
    """By their headings."""
    amounts = line.cost_per_month, line.saving_per_month
    cost, saving = (_UNKNOWN if one is None else money(one, currency, line.is_estimate) for one in amounts)
    cells = {
        "": line.title,
        "Cost a month": cost,
        "Saving": saving,
        "Of today's": _UNKNOWN,
        "Nodes": _count(line.nodes),
    }
    if line.saving_per_month is not None and today.cost_per_month:
        cells["Of today's"] = f"{round(100 * line.saving_per_month / today.cost_per_month)}%"
    if line.gain_per_month is not None:
        cells["Saving"] = f"Gains {money(line.gain_per_month, currency, line.is_estimate)}"
    if today.hot_nodes is not None:
        cells["Hot nodes"] = _count(line.hot_nodes)
        cells["Mean CPU"] = _UNKNOWN if line.mean_cpu_percent is None else f"{line.mean_cpu_percent:.0f}%"
    moves, rolled = (None, None) if line is today else (line.moves, line.pods_rolled)
    return cells | {"Pods moved": _count(moves), "Pods rolled out": _count(rolled), "Turned on by": line.setting}


def savings_sheet(savings: Savings) -> Sheet:
    rows = [_cells(one, savings.lines[0], savings.today.currency) for one in savings.lines]
    return Sheet([*rows[0]], [[*row.values()] for row in rows])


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

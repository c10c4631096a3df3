"""A comparison in a few plain sentences."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from extender.base.terminal import counted
from extender.tools.simulate.report.noise import could_be_a_seed, is_noise
from extender.tools.simulate.report.rounding import plain
from extender.tools.simulate.report.table import OURS, STOCK, Table

_CLOSE_ENOUGH = 0.05  # of today's figure: seeds that all agree would otherwise make any difference a large one
_NAMES = {STOCK: "stock scheduling", OURS: "the extender", f"{OURS}+rebalance": "the extender with rebalancing"}


class Point(NamedTuple):
    topic: str
    text: str


class _Figure(NamedTuple):
    key: str
    name: str
    scale: float = 1
    unit: str = ""

    def spell(self, value: float) -> str:
        return plain(value * self.scale) + self.unit


def summarise(table: Table) -> list[Point]:
    scenario = table.setting.scenario
    hot = _Figure("hotNodeMinutes", "hot nodes", 60 / scenario.duration)
    node = _Figure("worstNodePercent", "replicas on one node", unit="%")
    zone = _Figure("worstZonePercent", "replicas in one zone", unit="%")
    no_ip, hours = _Figure("podsWithoutIp", "pods without an IP"), _Figure("nodeHours", "node-hours")
    heat = " ".join(_heat(table, hot))
    pending = _Figure("podsPendingAtEnd", "Pending pods")
    waiting_today = (table.today or {}).get(pending.key, 0)
    leaves_more = any(max(_seeds(table, way, pending)) > waiting_today for way in _NAMES if way in table.runs)
    if leaves_more and table.setting.tells_heat:
        heat += f" A pod with no node heats none, and the number left Pending is {_compared(table, pending)}"
    risk = "No workload has more than one replica."
    if any(runs[0][node.key] for runs in table.runs.values()):
        risk = "Losing its fullest node costs the average workload this share of its replicas: "
        risk += f"{_compared(table, node)} For its fullest zone, that is {_compared(table, zone)}"
    span = plain(scenario.duration / 3600, 2)
    points = [
        Point("Hot nodes", heat),
        Point("Replicas at risk", risk),
        Point("Pods without an IP", f"The number of pods sent to a node with no IP left is {_compared(table, no_ip)}"),
        Point("Node-hours", f"Over {span} h, the node-hours in use are {_compared(table, hours)}"),
    ]
    if table.runs[OURS][0]["batchCoreHours"]:
        cpu, cores = _Figure("meanCpuPercent", "CPU use", unit="%"), table.runs[OURS][0]["batchCoreHours"]
        text = f"They get {plain(cores)} core-hours, and the mean use of CPU is {_compared(table, cpu)}"
        points.append(Point("Batch pods", text))
    known = (table.today or {}) if table.setting.is_replay else {}
    replayed = [one for one in (hot, node, zone, no_ip, hours, pending) if one.key in known]
    points.append(Point("Where the extender does worse", " ".join(_losses(table, replayed))))
    return [*points, Point("How far to trust this", " ".join(_trust(table, replayed)))]


def _heat(table: Table, hot: _Figure) -> Iterator[str]:
    setting, snapshot = table.setting, table.setting.snapshot
    if setting.is_unmeasured:
        yield "Nothing was measured: the files hold no usage of any node or pod."
        if not setting.tells_heat:
            yield "So there is no figure for heat. Take a snapshot of a cluster that has metrics-server."
            return
        yield "All usage is the scenario's."
    yield f"The number of nodes above {setting.scenario.heat} at a time is {_compared(table, hot)}"
    memory = hot._replace(key="memoryHotNodeMinutes")
    if any(one.get(memory.key) for runs in ([table.today or {}], *table.runs.values()) for one in runs):
        yield f"For memory alone, it is {_compared(table, memory)}"
    if setting.averages_usage:
        yield "The simulated figures may be far too low, as the files do not say what each pod uses."
    running = [pod for name in snapshot.on_node.keys() - setting.virtual for pod in snapshot.running_on(name)]
    if not setting.is_unmeasured and (unknown := sum(pod not in snapshot.loads for pod in running)):
        yield f"Usage is made up for {unknown:,} of {counted(len(running), 'running pod')}."


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _seeds(table: Table, way: str, figure: _Figure) -> list[float]:
    return [figures[figure.key] for figures in table.runs[way]]


def _compared(table: Table, figure: _Figure) -> str:
    simulated = {way: figure.spell(table.shown(_seeds(table, way, figure))) for way in _NAMES if way in table.runs}
    today = [figure.spell(table.today[figure.key])] if table.today and figure.key in table.today else []
    if len({*today, *simulated.values()}) == 1:
        return f"{simulated[STOCK]} {'today, ' * len(today)}under stock scheduling and under the extender alike."
    parts = [*(f"{value} today" for value in today), *(f"{one} under {_NAMES[way]}" for way, one in simulated.items())]
    if simulated[OURS] != simulated[STOCK] and is_noise(_seeds(table, OURS, figure), _seeds(table, STOCK, figure)):
        return f"{_listed(parts)}. The difference between stock and the extender is within the noise between seeds."
    return f"{_listed(parts)}."


def _gap_from_today(table: Table, way: str, figure: _Figure) -> float:
    """Zero where chance could explain it."""
    assert table.today
    seeds, today = _seeds(table, way, figure), table.today[figure.key]
    gap: float = fmean(seeds) - today
    return 0 if could_be_a_seed(today, seeds) or abs(gap) <= _CLOSE_ENOUGH * today else gap


def _losses(table: Table, replayed: list[_Figure]) -> list[str]:
    ways, rows, sentences = list(table.runs), list(table.rows()), []
    for at, way in enumerate(ways):
        lost = [row for row in rows if row.worse[at] and (way == OURS or not row.worse[ways.index(OURS)])]
        subject = "It" if way == OURS else "With rebalancing, it also"
        if clear := [row for row in lost if not row.noisy[at]]:
            each = [
                f"“{one.label}” ({one.cells[at]} against {one.cells[one.rival]} for {ways[one.rival]})" for one in clear
            ]
            sentences.append(f"{subject} falls behind on {_listed(each)}.")
        if slight := [f"“{row.label}”" for row in lost if row.noisy[at]]:
            sentences.append(f"{subject} falls behind on {_listed(slight)}, but within the noise between seeds.")
    if behind := [one.name for one in replayed if _gap_from_today(table, OURS, one) > 0]:
        sentences.append(f"It has more {_listed(behind)} than the cluster has today.")
    return sentences or ["In none of the figures in the table."]


def _trust(table: Table, replayed: list[_Figure]) -> Iterator[str]:
    count = table.seed_count
    if table.today:
        yield "Today's figures are measured at one moment, and all others are simulated."
    if count == 1:
        yield "Only one seed was run, so a small difference may be chance."
    elif table.today:
        yield f"The simulated ones are means of {count} seeds."
    else:
        yield f"The figures are simulated with one seed, and {count - 1} more show how much of a difference is noise."
    if apart := [one.name for one in replayed if _gap_from_today(table, STOCK, one)]:
        yield (
            f"Simulated stock scheduling differs from today in {_listed(apart)}, so the replay misses something of how "
            "this cluster came about. Compare the extender with stock, and not with today."
        )
    elif replayed:
        yield f"Simulated stock scheduling agrees with today, within the noise or {_CLOSE_ENOUGH:.0%}."
    elif table.today:
        yield "The simulation does more than place today's pods afresh, so compare the extender with stock."

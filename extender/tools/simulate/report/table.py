"""The figures of every way of scheduling, side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from extender.tools.simulate.model.measures import NO_TIER
from extender.tools.simulate.report.noise import is_noise
from extender.tools.simulate.report.rounding import fixed, percent, plain
from extender.tools.simulate.scenario.setting import Setting

Figures = dict[str, Any]
Spelling = Callable[[float], str]

STOCK, OURS, TODAY = "stock", "extender", "today"
WORSE, NOISY = "*", "~"
_LEGEND = {
    WORSE: "worse than the best of the simulated columns to the left of extender",
    NOISY: "differs from the best of the simulated columns to the left of extender only by the noise between seeds",
}
_NOT_MEASURED = "–"
_ALWAYS = "podsWithoutIp", "hotNodeMinutes", "pendingPodMinutes", "cpuSpreadPercent"


class Row(NamedTuple):
    """The lists have an entry for each simulated way."""

    label: str
    today: str
    cells: list[str]
    ranges: list[str]  # over the seeds; empty if they agree
    worse: list[bool]  # for our columns, whether one of the others did better
    noisy: list[bool]  # likewise, whether the difference from the best of the others is within the noise
    rival: int = 0  # the best of the others

    @property
    def marks(self) -> list[str]:
        return [NOISY if noisy else WORSE * worse for worse, noisy in zip(self.worse, self.noisy, strict=True)]


def legend(rows: list[Row]) -> list[str]:
    return [f"{mark} {meaning}" for mark, meaning in _LEGEND.items() if any(mark in row.marks for row in rows)]


@dataclass
class Table:
    setting: Setting
    runs: dict[str, list[Figures]]  # by way, then by seed
    today: Figures | None

    @property
    def seed_count(self) -> int:
        return len(self.runs[STOCK])

    def shown(self, by_seed: list[float]) -> float:
        """Beside a real cluster stands the mean. A scenario's seed draws its workload too, so that seed is shown."""
        return fmean(by_seed) if self.today else by_seed[0]

    def _row(
        self, label: str, read: Callable[[Figures], float], spell: Spelling, better: int, today: float | None
    ) -> Row:
        """`better` is -1 where less is better, and 1 where more is."""
        seeds = [[read(figures) for figures in runs] for runs in self.runs.values()]
        values = [self.shown(one) for one in seeds]
        cells = list(map(spell, values))
        ends = [(spell(min(one)), spell(max(one))) for one in seeds]
        is_ours = [name.startswith(OURS) for name in self.runs]
        best = max((index for index, ours in enumerate(is_ours) if not ours), key=lambda index: better * values[index])
        differs = [bool(better) and ours and cell != cells[best] for ours, cell in zip(is_ours, cells, strict=True)]
        return Row(
            label,
            _NOT_MEASURED if today is None else spell(today),
            cells,
            ["" if least == most else f"{least}–{most}" for least, most in ends],
            [one and better * value < better * values[best] for one, value in zip(differs, values, strict=True)],
            [one and is_noise(own, seeds[best]) for one, own in zip(differs, seeds, strict=True)],
            best,
        )

    def rows(self) -> Iterator[Row]:
        today, every = self.today or {}, [figures for runs in self.runs.values() for figures in runs]
        scenario, spreads = self.setting.scenario, self.setting.config.load.strategy == "spread"
        is_memory_hot = any(one.get("memoryHotNodeMinutes") for one in (today, *every))
        kinds: tuple[tuple[str, str, Spelling, int], ...] = (
            ("podsCreated", "Pods created", plain, 0),
            ("podsWithoutIp", "Pods that could not start: no IP", plain, -1),
            ("podsWithoutStock", "Pods that could not start: no stock", plain, -1),
            ("pendingPodMinutes", "Time Pending, pod-minutes", fixed, -1),
            ("podsPendingAtEnd", "Pods still Pending at the end", plain, -1),
            ("hotNodeMinutes", f"Node-minutes above {scenario.heat}", plain, -1),
            *[("cpuHotNodeMinutes", f"Node-minutes above {scenario.hot_above:g}% CPU", plain, -1)] * is_memory_hot,
            ("memoryHotNodeMinutes", f"Node-minutes above {scenario.memory_hot_above:g}% memory", plain, -1),
            ("meanCpuPercent", "Mean CPU use, %", fixed, 0),
            ("meanMemoryPercent", "Mean memory use, %", fixed, 0),
            ("cpuSpreadPercent", "Spread of CPU use, points", fixed, -1 if spreads else 0),
            ("worstNodePercent", "Replicas lost with the worst node, %", fixed, -1),
            ("worstZonePercent", "Replicas lost with the worst zone, %", fixed, -1),
            ("nodeHours", "Node-hours in use", plain, -1),
            *[("cost", "Cost", partial(fixed, places=2), -1)] * self.setting.states_prices,
            ("costPerMonth", "Cost a month", self.setting.money, -1),
            ("podsDrained", "Pods drained by the autoscaler", plain, -1),
            ("evictions", "Evictions", plain, 0),
            ("batchEvictions", "Evictions of Batch pods", plain, 0),
            ("batchCoreHours", "Core-hours for Batch pods", plain, 0),
            ("evictionsPerDay", "Evictions, as a rate a day", plain, 0),
            ("movesPerPodPerDay", "Moves of a pod in a day", partial(fixed, places=2), 0),
            ("podsReplacedFirst", "Evictions with the replacement first", plain, 0),
        )
        for key, label, spell, better in kinds:
            if every[0][key] is not None and (key in _ALWAYS or today.get(key) or any(one[key] for one in every)):
                yield self._row(label, itemgetter(key), spell, better, today.get(key))
        has_starts = any(any(one["cacheStarts"].values()) for one in every)
        for index, tier in enumerate(every[0]["cacheStarts"] if has_starts else ()):
            label = "Cache misses" if tier == NO_TIER else f"Cache hits: {tier.rpartition('/')[2]}"
            better = -1 if tier == NO_TIER else int(index == 0)
            yield self._row(label, partial(_share_of_starts, tier), percent, better, None)
        for policy in every[0]["podsPerUnitAtEnd"]:
            for key, moment in (("podsPerUnitAtPeak", "peak"), ("podsPerUnitAtEnd", "end")):
                cells = [_split(*first[key][policy]) for first, *_ in self.runs.values()]
                now, unmarked = _split(*today[key][policy]) if key in today else _NOT_MEASURED, [False] * len(cells)
                yield Row(f"Pods per unit, {policy}: {moment}", now, cells, [""] * len(cells), unmarked, unmarked)


def _share_of_starts(tier: str, figures: Figures) -> float:
    starts: dict[str, int] = figures["cacheStarts"]
    return starts[tier] / max(sum(starts.values()), 1)


def _split(*counts: int) -> str:
    return " / ".join(map(str, counts[:-1])) + (f" (+{counts[-1]} outside)" if counts[-1] else "")

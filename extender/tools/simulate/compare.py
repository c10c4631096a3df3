"""Runs a setting under each way of scheduling, with one seed or several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from extender.base.documents import read_model
from extender.base.errors import InputError
from extender.features.registry import Config, with_prices_of
from extender.tools.manifests import DEMO_SCENARIOS, read_manifests
from extender.tools.simulate.model.measures import Result
from extender.tools.simulate.model.run import Run
from extender.tools.simulate.model.schedulers import Extended, Koordinator, MostAllocated, Stock
from extender.tools.simulate.model.today import measure_today
from extender.tools.simulate.report.noise import MOST_SEEDS
from extender.tools.simulate.report.rounding import rounded
from extender.tools.simulate.report.summary import summarise
from extender.tools.simulate.report.table import OURS, STOCK, Figures, Row, Table
from extender.tools.simulate.savings.savings import Savings, savings_of
from extender.tools.simulate.scenario.notes import notes_on
from extender.tools.simulate.scenario.scenario import Scenario
from extender.tools.simulate.scenario.setting import Setting

# Work is counted in placements, and not timed, so that one seed gives one result on any machine.
_WORK_FOR_A_SCENARIO, _WORK_FOR_A_CLUSTER = 10_000, 60_000
_FEWEST_SEEDS = 3  # two say next to nothing of the noise
_REPLAY = Scenario.model_validate({"existingPods": "reschedule"})


def _read_scenario(scenario: Path) -> tuple[Scenario, Path]:
    if not scenario.exists() and str(scenario) not in DEMO_SCENARIOS:
        raise InputError(f"{scenario}: no such file, and not one of the bundled scenarios: {', '.join(DEMO_SCENARIOS)}")
    path = scenario if scenario.is_file() else DEMO_SCENARIOS.get(str(scenario), scenario)
    return read_model(path, Scenario), path


def read_setting(
    scenario: Path | None,
    files: list[Path],
    config: Config | None,
    prices: Path | None = None,
    pilot: Sequence[str] = (),
) -> Setting:
    """With no scenario, the pods in the files are placed afresh."""
    read, path = _read_scenario(scenario) if scenario else (_REPLAY, files[0])
    return Setting(read, path, with_prices_of(config or read.config, prices), read_manifests(files), tuple(pilot))


@dataclass
class Comparison:
    setting: Setting
    seed: int
    results: dict[str, Result]  # of that seed
    today: Result | None
    table: Table

    @cached_property
    def savings(self) -> Savings | None:
        """For a cluster that is taken as it is."""
        return savings_of(self.setting) if self.setting.is_replay and self.setting.snapshot.on_node else None

    @property
    def notes(self) -> list[str]:
        ways: dict[tuple[str, str], list[str]] = {}
        for name, result in self.results.items():
            for workload_and_reason in result.figures["pendingBecause"].items():
                ways.setdefault(workload_and_reason, []).append(name)
        pending = (f"{one} is still Pending under {', '.join(names)}: {why}" for (one, why), names in ways.items())
        return [*notes_on(self.setting), *pending]

    def as_json(self) -> dict[str, Any]:
        scenario = self.setting.scenario
        return {
            "description": scenario.description,
            "title": self.setting.title,
            "pilot": self.setting.pilot,
            "currency": self.setting.config.prices.currency,
            "costIsEstimate": self.setting.estimates_prices,
            "savings": msgspec.to_builtins(self.savings),
            "seed": self.seed,
            "durationSeconds": scenario.duration,
            "nodes": len(self.setting.nodes),
            "hotAbove": scenario.hot_above,
            "memoryHotAbove": scenario.memory_hot_above,
            "notes": self.notes,
            "summary": [point._asdict() for point in summarise(self.table)],
            "today": self.today and self.today.figures,
            "results": {name: result.figures for name, result in self.results.items()},
            "seeds": list(range(self.seed, self.seed + self.table.seed_count)),
            "overSeeds": {name: _over_seeds(runs) for name, runs in self.table.runs.items()},
        }

    def rows(self) -> Iterator[Row]:
        return self.table.rows()


def _over_seeds(runs: list[Figures]) -> dict[str, dict[str, float | None]]:
    def ranged(each: list[float]) -> dict[str, float | None]:
        if None in each:
            return dict.fromkeys(("mean", "min", "max"))
        return {"mean": rounded(fmean(each)), "min": min(each), "max": max(each)}

    return {key: ranged([one[key] for one in runs]) for key, first in runs[0].items() if not isinstance(first, dict)}


def _affordable_seeds(setting: Setting, results: dict[str, Result], budget: int) -> int:
    """The weights are rough ratios of measured times."""
    scenario, nodes = setting.scenario, len(setting.nodes)
    readings = (setting.history.length + scenario.duration) / scenario.readings.interval
    work = 0.0
    for figures in (result.figures for result in results.values()):
        pods, retries = figures["podsCreated"], 6 * figures["pendingPodMinutes"]
        work += (pods + retries * bool(figures["pendingBecause"])) * (1 + nodes / 1000) + readings * (1.5 + pods / 2000)
        work += scenario.duration / 10 * (1 + len(setting.autoscaled) / 4) * bool(setting.autoscaled)
    count = min(int(budget / max(work, 1)), MOST_SEEDS)
    return count if count >= _FEWEST_SEEDS else 1


def compare(
    setting: Setting, seed: int, on_progress: Callable[[str, float], None], *, with_noise: bool = False
) -> Comparison:
    """`with_noise` also runs the seeds after this one, as many as take little time."""
    ways: dict[str, tuple[type[Stock], bool]] = {STOCK: (Stock, False), "koordinator": (Koordinator, False)}
    if setting.config.load.strategy == "pack":
        ways["most-allocated"] = MostAllocated, False
    ways[OURS] = Extended, False
    if setting.config.rebalance.enabled or setting.config.rebalance.consolidate.enabled:
        ways[f"{OURS}+rebalance"] = Extended, True
    results = {
        name: Run(setting, scheduler, seed, rebalances=rebalances).finish(partial(on_progress, name))
        for name, (scheduler, rebalances) in ways.items()
    }
    today, runs = measure_today(setting), {name: [result.figures] for name, result in results.items()}
    budget = _WORK_FOR_A_CLUSTER if today else _WORK_FOR_A_SCENARIO
    more = _affordable_seeds(setting, results, budget) - 1 if with_noise else 0
    for step in range(1, more + 1):
        for name, (scheduler, rebalances) in ways.items():
            run = Run(setting, scheduler, seed + step, rebalances=rebalances)
            runs[name].append(run.finish(lambda _: None).figures)
        on_progress("more seeds", step / more)
    return Comparison(setting, seed, results, today, Table(setting, runs, today.figures if today else None))

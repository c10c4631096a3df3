"""The results as Markdown tables and a plot."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

Series = dict[str, dict[str, list[float]]]  # group, then contender, then one figure for each run


@dataclass
class Section:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    targets: list[list[str]] = field(default_factory=list)
    plots: dict[str, Series] = field(default_factory=dict)

    def at_least(self, measure: str, value: float, target: float, unit: str = "×") -> None:
        self._target(measure, f"≥ {target:g}{unit}", value, unit, value >= target)

    def at_most(self, measure: str, value: float, target: float, unit: str = "×") -> None:
        self._target(measure, f"≤ {target:g}{unit}", value, unit, value <= target)

    def _target(self, measure: str, target: str, value: float, unit: str, is_met: bool) -> None:
        self.targets.append([measure, target, f"{value:.3g}{unit}", "met" if is_met else "**missed**"])


def spread(runs: list[float], style: str = ",.0f") -> str:
    return f"{median(runs):{style}} ({min(runs):{style}}–{max(runs):{style}})"


def ratio(ours: list[float], theirs: list[float]) -> float:
    """Runs are paired by round, so that a slow spell of the machine touches both."""
    return median(one / other for one, other in zip(ours, theirs, strict=True))


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def as_markdown(sections: list[Section]) -> str:
    processor = next(iter(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())), platform.machine())
    targets = [target for section in sections for target in section.targets]
    parts = [f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}", "## Targets"]
    parts.append(_table(["Measure", "Target", "Measured", ""], targets))
    for section in sections:
        parts += [f"## {section.title}", _table(section.header, section.rows)]
    return "\n\n".join(parts) + "\n"


def plot(sections: list[Section], file: Path) -> None:
    plots = {title: series for section in sections for title, series in section.plots.items()}
    if not plots:
        return
    figure, colours = Figure(figsize=(4.4 * len(plots), 4), layout="constrained"), {"extender": "C0"}
    for panel, (title, series) in zip(figure.subplots(1, len(plots), squeeze=False)[0], plots.items(), strict=True):
        for place, contenders in enumerate(series.values()):
            for index, (name, runs) in enumerate(contenders.items()):
                colour, width = colours.setdefault(name, f"C{len(colours)}"), 0.8 / len(contenders)
                label = None if name in panel.get_legend_handles_labels()[1] else name
                bars = panel.bar(place + (index + 0.5) * width - 0.4, median(runs), width, color=colour, label=label)
                panel.bar_label(bars, fmt="{:,.0f}", fontsize=7)
        panel.set_xticks(range(len(series)), list(series))
        panel.set_title(title, fontsize=10)
        panel.margins(y=0.3)
        panel.legend(fontsize=8, frameon=False)
    figure.savefig(file, dpi=110)

"""The report's pictures."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from extender.state import Measured, Policy
from extender.tools.simulate.compare import Comparison
from extender.tools.simulate.report.rounding import plain

_MOST_NAMED_NODES = 24


def heat_maps(comparison: Comparison, resource: Measured = "cpu") -> Figure:
    scenario, results, today = comparison.setting.scenario, comparison.results, comparison.today
    is_cpu = resource == "cpu"
    hot_above = scenario.hot_above if is_cpu else scenario.memory_hot_above
    if today and "hotNodeMinutes" in today.figures:
        results = {"today, measured": today} | results
    is_shown = np.any([~np.isnan(result.cpu_percent).all(axis=0) for result in results.values()], axis=0)
    is_shown |= not is_shown.any()
    names = [name for name, shown in zip(comparison.setting.nodes, is_shown, strict=True) if shown]
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    scale = TwoSlopeNorm(min(max(hot_above, 1), 99), 0, 100)
    blues, reds = colormaps["Blues"](np.linspace(0, 0.6, 128)), colormaps["YlOrRd"](np.linspace(0.55, 1, 128))
    colours = ListedColormap(np.vstack((blues, reds))).with_extremes(bad="#999999")
    extent = 0, scenario.duration / 3600, len(names) - 0.5, -0.5
    for panel, (name, result) in zip(panels, results.items(), strict=True):
        cells = (result.cpu_percent if is_cpu else result.memory_percent)[:, is_shown].T
        image = panel.imshow(cells, cmap=colours, norm=scale, aspect="auto", extent=extent, interpolation="nearest")
        panel.set_title(f"{name}\n{plain(result.figures[f'{resource}HotNodeMinutes'])} hot node-minutes", fontsize=11)
        panel.set_xlabel("hours")
    named = range(0, len(names), -(-len(names) // _MOST_NAMED_NODES))
    panels[0].set_yticks(named, [_short(names[index]) for index in named], fontsize=8, parse_math=False)
    label = "CPU use, %" if is_cpu else "Memory use, %"
    figure.colorbar(image, ax=panels, label=label, ticks=[0, scale.vcenter, 100], pad=0.01)
    return figure


def pods_per_unit(comparison: Comparison, policy: Policy) -> Figure:
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    panels = figure.subplots(1, len(comparison.results), sharey=True)
    labels = [f"{number}: {_short(str(unit))}" for number, unit in enumerate(policy.spec.units, 1)] + ["in no unit"]
    colours = [f"C{index}" for index in range(len(policy.units))] + ["#bbbbbb"]
    for panel, (name, result) in zip(panels, comparison.results.items(), strict=True):
        frames = [*result.pods_in_units, result.pods_in_units[-1]]
        counts = [[frame[policy.key, position] for frame in frames] for position in range(len(labels))]
        hours = [*result.hours, comparison.setting.scenario.duration / 3600]
        layers = panel.stackplot(hours, counts, colors=colours, step="post")
        panel.set(title=name, xlabel="hours", xlim=(0, hours[-1]))
    panels[0].set_ylabel("pods")
    panels[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    for text in figure.legend(layers, labels, loc="outside lower center", ncols=4, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def _short(name: str) -> str:
    printable = "".join(filter(str.isprintable, name))
    return printable if len(printable) <= 40 else f"{printable[:19]}…{printable[-20:]}"

"""The table of savings. Each line starts from the nodes that an autoscaler would leave with no help from us."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from extender.base.terminal import counted
from extender.features.load.config import LoadConfig
from extender.features.overcommit.prediction import Needs
from extender.features.prices.bill import Bill, bill_of
from extender.features.prices.config import DOLLARS
from extender.features.prices.prices import DEFAULT_RATES, DEFAULT_SPOT_DISCOUNT, HOURS_A_MONTH, Prices
from extender.features.registry import Config
from extender.features.slo_config import Colocation
from extender.tools.recommend.advice import Targets
from extender.tools.simulate.model.autoscaler import must_stay
from extender.tools.simulate.savings.owners import Share, by_namespace, by_workload
from extender.tools.simulate.savings.right_sizing import GUESSED_MARGINS, add_guesses, right_size
from extender.tools.simulate.savings.rollouts import apply_spot_policies, roll_out, spot_labels_for
from extender.tools.simulate.savings.sandbox import Sandbox
from extender.tools.simulate.savings.scale_down import consolidate, scale_down
from extender.tools.simulate.scenario.setting import Setting

Steps = list[Callable[[Sandbox], None]]
_NO_READINGS = "The files hold no usage"


class Line(msgspec.Struct, rename="camel"):
    """Its figures are None where the snapshot cannot tell."""

    key: str
    title: str
    setting: str  # that turns it on; or why it has no figures
    cost_per_month: float | None = None
    saving_per_month: float | None = None
    is_estimate: bool = False
    nodes: int | None = None
    hot_nodes: int | None = None
    mean_cpu_percent: float | None = None
    moves: int | None = None  # evictions, by us or by the autoscaler
    pods_rolled: int | None = None  # in rollouts, which are the user's own
    batch_cores: float | None = None  # that it offers to Batch pods
    gain_per_month: float | None = None  # what they and their memory would cost to buy


class Savings(msgspec.Struct, rename="camel"):
    today: Bill
    lines: list[Line]
    notes: list[str]
    namespaces: list[Share]
    workloads: list[Share]


def _line(key: str, title: str, how: str, sandbox: Sandbox, before: Line | None) -> Line:
    cluster, scenario, quotes = sandbox.cluster, sandbox.setting.scenario, [*map(sandbox.quote, sandbox.nodes)]
    nodes, cost = cluster.nodes, round(HOURS_A_MONTH * sum(one.price for one in quotes), 2)
    line = Line(key, title, how, cost, moves=sandbox.moves, pods_rolled=len(sandbox.rolled))
    line.is_estimate = any(one.is_estimate for one in quotes if one.price) or bool(before and before.is_estimate)
    line.nodes = int((nodes.present & ~nodes.virtual).sum())
    if before and before.cost_per_month is not None:
        line.saving_per_month = round(before.cost_per_month - cost, 2)
    if (is_read := cluster.usage.fresh(sandbox.now) & ~nodes.virtual).any():
        percent = 100 * cluster.usage.whole[is_read] / np.maximum(nodes.size[is_read], 1)
        line.hot_nodes = int((percent > (scenario.hot_above, scenario.memory_hot_above)).any(axis=1).sum())
        line.mean_cpu_percent = round(float(percent[:, 0].mean()), 1)
    return line


def _batch_line(sandbox: Sandbox, before: Line) -> Line:
    """It removes no node, and is worth something only to those who have work for it."""
    cluster, key, title = sandbox.cluster, "overcommit", "Batch overcommit"
    if not sandbox.setting.snapshot.readings:
        return Line(key, title, _NO_READINGS)
    nodes, needs = cluster.nodes, Needs.of(cluster, cluster.usage.whole, sandbox.now)
    rows = np.flatnonzero(cluster.usage.fresh(sandbox.now) & ~nodes.virtual & ~nodes.departing())
    spare = np.zeros_like(nodes.size)
    for row in (one for one in rows.tolist() if not must_stay(sandbox.nodes[nodes.names[one]])):
        spare[row] = needs.spare(row, Colocation())
    percents = 100 * (cluster.usage.whole + spare)[rows, 0] / np.maximum(nodes.size[rows, 0], 1)
    line = replace(before, key=key, title=title, setting="overcommit.enabled", saving_per_month=None, moves=0)
    line.batch_cores, line.mean_cpu_percent = (
        round(float(spare[:, 0].sum()) / 1000, 1),
        round(float(percents.mean()), 1),
    )
    line.gain_per_month = round(HOURS_A_MONTH * float((spare * cluster[Prices].rates()).sum()), 2)
    return line


def _lines(setting: Setting, today: Sandbox, targets: Targets) -> Iterator[Line]:
    yield (as_it_is := _line("today", "Today", "", today, None))
    scale_down(today)
    alone = _line("autoscaler", "An autoscaler alone", "Cluster Autoscaler or Karpenter", today, as_it_is)
    yield from [alone] * (alone.nodes != as_it_is.nodes)

    def tried(key: str, title: str, how: str, config: Config, steps: Steps, lack: str) -> Line:
        if not steps:
            return Line(key, title, lack)
        scale_down(sandbox := Sandbox(setting, config))
        sandbox.moves = 0
        for step in (*steps, scale_down):
            step(sandbox)
        return _line(key, title, how, sandbox, alone)

    own, packing = setting.config, setting.config.changed(LoadConfig, strategy="pack")
    emptying: Steps = [roll_out, scale_down, consolidate] * bool(setting.snapshot.readings)
    has_spot = any(map(spot_labels_for, setting.nodes.values()))
    spot: Steps = [apply_spot_policies, partial(roll_out, only_for_spot=True)] * has_spot
    sizing: Steps = [partial(right_size, targets=targets)] * bool(targets.of)
    no_spot = "No node is an on-demand one of a cloud that we know"
    yield tried("packing", "Packing", "load.strategy: pack", packing, [roll_out], "")
    how = "rebalance.consolidate.enabled too"
    yield tried("consolidation", "Packing and consolidation", how, packing, emptying, _NO_READINGS)
    yield tried("spot", "The spot policy", "The example cluster-on-spot.yaml", own, spot, no_spot)
    yield tried("rightSizing", "Right-sizing", "extender recommend", own, sizing, _NO_READINGS)
    every: Steps = [*sizing, *spot[:1], *(emptying or [roll_out])]
    yield tried("all", "All together", "All of the above", packing, every, "")
    yield _batch_line(today, alone)


def _notes(setting: Setting, bill: Bill, lines: list[Line], is_guessed: bool, targets: Targets) -> Iterator[str]:
    if setting.pilot:
        yield f"Only the pods in {', '.join(setting.pilot)} come through us, or change."
    if "autoscaler" in (by_key := {one.key: one for one in lines}):
        in_all = bill.money(bill.cost_per_month - (by_key["all"].cost_per_month or 0))
        yield f"The autoscaler needs nothing of ours, so the savings below it start from its cost. The sum is {in_all}."
    yield (
        "A node counts as saved only if all of its pods could go elsewhere, by their requests, budgets and volumes. "
        "An autoscaler must then remove it, and the pools' minimum sizes are not known. Heat is that of one moment. "
        "The order of the moves can make a node's difference."
    )
    if cores := by_key["overcommit"].batch_cores:
        yield (
            f"Batch overcommit would offer {cores:g} idle cores at this moment, and fewer after a peak. Its gain is "
            "what they and their memory would cost to buy, so it is a saving only if you have such work. The lines "
            "above use the same idle room."
        )
    if is_guessed and targets.of:
        cpu, memory = (f"{one - 1:.0%}" for one in GUESSED_MARGINS.values())
        yield (
            f"Right-sizing is a rough guess here, from one reading plus {cpu} for CPU and {memory} for memory. For a "
            "figure from history, take the snapshot with --prometheus, or after a day with a RecommendationProfile."
        )
    elif targets.of:
        yield f"Right-sizing covers the {counted(len(targets.of), 'workload')} with enough history."
    if any(one.is_estimate for one in lines):
        (core, gib, gpu), unconverted = DEFAULT_RATES, ", not converted" * (bill.currency != DOLLARS)
        yield (
            f"(est.) marks an estimate. Where no price is known, an hour costs ${core} a core, ${gib} a GiB and ${gpu} "
            f"a GPU{unconverted}, and {DEFAULT_SPOT_DISCOUNT}% less on spot. State your own with --prices, or under "
            "`prices` in the config."
        )
    yield from setting.new_cluster()[Prices].doubts()


def savings_of(setting: Setting) -> Savings:
    today, targets = Sandbox(setting, setting.config), Targets(setting.manifests)
    bill, workloads = bill_of(today.cluster, today.now), by_workload(today)
    if is_guessed := not targets.of:
        add_guesses(targets, setting)
    lines = list(_lines(setting, today, targets))
    return Savings(
        bill, lines, list(_notes(setting, bill, lines, is_guessed, targets)), by_namespace(workloads), workloads
    )

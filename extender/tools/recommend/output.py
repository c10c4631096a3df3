"""The listing for a person, and for a spreadsheet."""

import csv
import io

from extender.base.tables import as_text
from extender.base.terminal import Terminal, counted, table_of
from extender.features.prices.bill import ESTIMATE, money
from extender.kube.quantity import spelled
from extender.tools.recommend.advice import Advice, Listing, Sizes

_COLUMNS = [
    f"{resource}_{size}_{unit}"
    for resource, unit in (("cpu", "millicores"), ("memory", "mib"))
    for size in ("request", "use", "target")
]
_WITHOUT_TARGET_SHOWN = 20


def _figures(sizes: Sizes) -> tuple[int | None, ...]:
    return sizes.request, sizes.use, sizes.target


def _row(one: Advice, currency: str) -> list[object]:
    sizes = (("cpu", one.cpu), ("memory", one.memory))
    cells = [spelled(name, figure) if figure else "–" for name, each in sizes for figure in _figures(each)]
    saving = money(one.saving_per_month, currency, one.is_estimate)
    return ["/".join(one.workload), one.container, one.replicas, *cells, saving, "; ".join(one.notes)]


def print_listing(listing: Listing) -> None:
    console = Terminal(240)
    if listing.containers:
        header = ["Workload", "Container", "Pods", "CPU\nrequest", "\nuse", "\ntarget", "Memory\nrequest", "\nuse"]
        header += ["\ntarget", "Saving\na month", "Notes"]
        console.print(table_of(header, (_row(one, listing.currency) for one in listing.containers), "fold"), "")
        total = money(listing.saving_per_month, listing.currency, listing.is_estimate)
        console.print(f"These requests would save {total} a month, once the nodes that they free are removed.")
        console.print(
            "Use is the 95th percentile of CPU, and the peak of memory." + f" {ESTIMATE}" * listing.is_estimate
        )
    if without := listing.without_target:
        console.print(*[""] * bool(listing.containers), f"No target for {counted(len(without), 'workload')}:", sep="\n")
        for one in without[:_WITHOUT_TARGET_SHOWN]:
            console.print(f"  {one.namespace}/{one.kind}/{one.name}: {one.why}")
        if len(without) > _WITHOUT_TARGET_SHOWN:
            console.print(f"  and {len(without) - _WITHOUT_TARGET_SHOWN:,} more, which --json lists")


def as_csv(listing: Listing) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    money_columns = "saving_per_month", "currency", "is_estimate"
    writer.writerow(["namespace", "kind", "name", "container", "replicas", *_COLUMNS, *money_columns, "notes"])
    for one in listing.containers:
        memory = (figure and round(figure / 2**20) for figure in _figures(one.memory))
        saving = one.saving_per_month, as_text(listing.currency), str(one.is_estimate).lower()
        names = map(as_text, (*one.workload, one.container))
        writer.writerow([*names, one.replicas, *_figures(one.cpu), *memory, *saving, "; ".join(one.notes)])
    for each in listing.without_target:
        blanks = [""] * (2 + len(_COLUMNS) + len(money_columns))
        writer.writerow([*map(as_text, (each.namespace, each.kind, each.name)), *blanks, as_text(each.why)])
    return text.getvalue()

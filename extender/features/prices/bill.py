"""A cluster's cost as it stands, and how money is written."""

import msgspec

from extender.features.prices.config import PricesConfig
from extender.features.prices.prices import HOURS_A_MONTH, Prices
from extender.state import Cluster
from extender.state.nodes.spot import CAPACITY_TYPE, SPOT

ESTIMATE = "(est.) marks an estimate, from default rates or the default discount for spot. `prices` states your own."


class Bill(msgspec.Struct, rename="camel"):
    cost_per_month: float
    idle_cost_per_month: float
    spot_percent: float  # of the nodes' cores
    is_estimate: bool
    currency: str

    def money(self, amount: float) -> str:
        return money(amount, self.currency, self.is_estimate)

    def __str__(self) -> str:
        cost, idle = self.money(self.cost_per_month), self.money(self.idle_cost_per_month)
        return f"The nodes cost {cost} a month, of which {idle} is idle. {self.spot_percent:g}% of the cores are spot."


def bill_of(cluster: Cluster, now: float) -> Bill:
    nodes, prices, usage = cluster.nodes, cluster[Prices], cluster.usage
    hourly, cores = prices.hourly(), nodes.machine_size[:, 0] * ~nodes.virtual
    used = usage.measured + usage.whole - usage.latest  # with any Batch pods
    return Bill(
        round(HOURS_A_MONTH * float(hourly.sum()), 2),
        round(HOURS_A_MONTH * float(prices.idle(used, usage.fresh(now)).sum()), 2),
        round(100 * float(cores[nodes.labels.matching({CAPACITY_TYPE: SPOT})].sum() / max(cores.sum(), 1)), 1),
        bool(prices.is_estimate[hourly > 0].any()),
        cluster.config[PricesConfig].currency,
    )


def money(amount: float, currency: str, is_estimate: bool) -> str:
    """With cents only where they matter."""
    digits = f"{abs(amount):,.{2 if 0.005 <= abs(amount) < 10 else 0}f}"
    return f"{'-' * (amount <= -0.005)}{currency}{' ' * currency[-1].isalpha()}{digits}{' (est.)' * is_estimate}"

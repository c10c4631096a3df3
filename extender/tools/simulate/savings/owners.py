"""Whose pods the money goes to."""

from collections import defaultdict

import msgspec
import numpy as np

from extender.features.prices.prices import HOURS_A_MONTH, Prices, is_gpu
from extender.state import RESOURCES
from extender.tools.shadow.ledger import workload_of
from extender.tools.simulate.savings.sandbox import Sandbox


class Share(msgspec.Struct, rename="camel"):
    """A pod pays for what it requests or uses, whichever is more. Cores and GiB are totals."""

    name: str
    pods: int
    requested_cores: float
    requested_gib: float
    used_cores: float
    used_gib: float
    cost_per_month: float
    unused_per_month: float  # for what is requested and not used


def _dearest_first(sums: dict[str, list[list[float]]]) -> list[Share]:
    totals = ((name, np.sum(parts, axis=0).round(3).tolist()) for name, parts in sorted(sums.items()))
    shares = (Share(name, int(pods), *rest) for name, (pods, *rest) in totals)
    return sorted(shares, key=lambda one: -one.cost_per_month)


def by_workload(sandbox: Sandbox) -> list[Share]:
    rates, units, sums = HOURS_A_MONTH * sandbox.cluster[Prices].rates(), (1000, 2**30), defaultdict(list)
    gpu_rates = HOURS_A_MONTH * sandbox.cluster[Prices].gpu_rates()
    for pod in sandbox.pods():
        requested = np.array([pod.resources.requests.get(name, 0) for name in RESOURCES])
        used = np.array(sandbox.candidate(pod).load)
        gpus = sum(amount for name, amount in pod.resources.requests.items() if is_gpu(name))
        cost, unused = (rates[pod.row] @ np.maximum(*pair) for pair in ((requested, used), (requested - used, 0)))
        sums[workload_of(pod)].append([1, *requested / units, *used / units, cost + gpus * gpu_rates[pod.row], unused])
    return _dearest_first(sums)


def by_namespace(workloads: list[Share]) -> list[Share]:
    sums = defaultdict(list)
    for name, *figures in map(msgspec.structs.astuple, workloads):
        sums[name.partition("/")[0]].append(figures)
    return _dearest_first(sums)

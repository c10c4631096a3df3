"""Real load: readings, plus estimates for the pods that they do not cover yet."""

import numpy as np

from extender.cluster.claims import LIKELY, POSSIBLE
from extender.config import RESOURCES
from extender.jit import Bytes, Floats, Ints, kernel
from extender.placement.case import Case
from extender.placement.verdict import Verdict

_SHARE_OF_NOTHING = 10.0  # a node of unknown or zero size ranks as far overfull
# CPU use swings and memory use creeps, so CPU needs more headroom. These are Koordinator's default thresholds.
_TROUBLE_AT = (0.65, 0.95)


@kernel
def _judge(
    rows: Ints,
    fresh_after: float,
    read_at: Floats,
    measured: Floats,
    unreported: Floats,
    claimed: Floats,
    size: Floats,
    thresholds: Floats,
    estimate: tuple[float, float],
    verdicts: Bytes,
) -> bool:
    objected = False
    for offer, row in enumerate(rows):
        for resource in range(2):
            threshold = thresholds[row, resource]
            if threshold == 0 or read_at[row] <= fresh_after or size[row, resource] == 0:
                continue
            # Koordinator rounds to a whole percent before it compares.
            limit = (np.floor(threshold) + 0.5) / 100 * size[row, resource]
            room = limit - measured[row, resource] - unreported[row, resource] - estimate[resource]
            if room <= 0:
                verdict = Verdict.HOT.value
            elif room <= claimed[row, LIKELY, resource]:
                verdict = Verdict.CLAIMED_HOT.value
            elif room <= claimed[row, POSSIBLE, resource]:
                verdict = Verdict.MAYBE_HOT.value
            else:
                continue
            if verdict > verdicts[offer]:
                verdicts[offer], objected = verdict, True
    return objected


def judge(case: Case, verdicts: Bytes) -> bool:
    """Apply the thresholds, which need a fresh reading. Returns whether any verdict changed."""
    cluster, pod = case.cluster, case.pod
    if pod.is_daemon:
        return False
    usage, nodes = cluster.usage, cluster.nodes
    return _judge(
        case.rows,
        usage.fresh_after(case.now),
        usage.read_at,
        usage.measured,
        usage.unreported,
        cluster.claims.load,
        nodes.size,
        nodes.thresholds,
        pod.demand.estimate,
        verdicts,
    )


@kernel
def _busyness(
    rows: Ints,
    fresh_after: float,
    read_at: Floats,
    measured: Floats,
    unreported: Floats,
    assumed: Floats,
    claimed: Floats,
    size: Floats,
    weights: tuple[float, float],
    estimate: tuple[float, float],
) -> Floats:
    busyness = np.zeros(len(rows))
    for offer, row in enumerate(rows):
        is_fresh = read_at[row] > fresh_after
        for resource in range(2):
            used = measured[row, resource] + unreported[row, resource] if is_fresh else assumed[row, resource]
            used += claimed[row, LIKELY, resource] + estimate[resource]
            share = used / size[row, resource] if size[row, resource] > 0 else _SHARE_OF_NOTHING
            busyness[offer] += weights[resource] * share**4
        busyness[offer] = np.sqrt(np.sqrt(busyness[offer]))
    return busyness


def busyness(case: Case, rows: Ints) -> Floats:
    """The share of each node in use once the pod is on it.

    A fourth-power mean over CPU and memory, so that plenty of one cannot hide a shortage of the other.
    """
    cluster = case.cluster
    usage, nodes = cluster.usage, cluster.nodes
    weights = cluster.config.load.weights
    cpu, memory = (weights.get(name, 0.0) / level**4 for name, level in zip(RESOURCES, _TROUBLE_AT, strict=True))
    return _busyness(
        rows,
        usage.fresh_after(case.now),
        usage.read_at,
        usage.measured,
        usage.unreported,
        nodes.assumed_load,
        cluster.claims.load,
        nodes.size,
        (cpu / (cpu + memory), memory / (cpu + memory)),
        case.pod.demand.estimate,
    )

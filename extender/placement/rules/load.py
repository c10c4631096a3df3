"""Real load: readings, plus estimates for the pods that they do not cover yet."""

import numpy as np

from extender.cluster.claims import LIKELY, POSSIBLE
from extender.config import RESOURCES
from extender.jit import Bytes, Floats, Ints, kernel, unsigned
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
    limits: Floats,
    estimate: tuple[float, float],
    verdicts: Bytes,
) -> bool:
    objected = False
    for offer in range(len(rows)):
        row, verdict = unsigned(rows[offer]), 0
        for resource in range(2):
            room = limits[row, resource] - measured[row, resource] - unreported[row, resource] - estimate[resource]
            verdict = max(
                verdict,
                (room <= 0) * Verdict.HOT.value,
                (room <= claimed[row, LIKELY, resource]) * Verdict.CLAIMED_HOT.value,
                (room <= claimed[row, POSSIBLE, resource]) * Verdict.MAYBE_HOT.value,
            )
        verdict *= read_at[row] > fresh_after
        objected |= verdict > verdicts[offer]
        verdicts[offer] = max(verdicts[offer], verdict)
    return objected


def judge(case: Case, verdicts: Bytes) -> bool:
    """Apply the thresholds, which need a fresh reading. Returns whether any verdict changed."""
    cluster, pod = case.cluster, case.pod
    if pod.is_daemon or not cluster.nodes.has_had_thresholds:
        return False
    usage, nodes = cluster.usage, cluster.nodes
    return _judge(
        case.rows,
        usage.fresh_after(case.now),
        usage.read_at,
        usage.measured,
        usage.unreported,
        cluster.claims.load,
        nodes.load_limits,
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
    busyness = np.empty(len(rows))
    for offer in range(len(rows)):
        row, total = unsigned(rows[offer]), 0.0
        is_fresh = read_at[row] > fresh_after
        for resource in range(2):
            used = measured[row, resource] + unreported[row, resource] if is_fresh else assumed[row, resource]
            used += claimed[row, LIKELY, resource] + estimate[resource]
            share = used / size[row, resource] if size[row, resource] > 0 else _SHARE_OF_NOTHING
            total += weights[resource] * (share * share) * (share * share)
        busyness[offer] = total
    return np.sqrt(np.sqrt(busyness))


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

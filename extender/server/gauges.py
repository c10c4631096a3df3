"""The gauges that go over all nodes, units or pending pods. They are worked out for each scrape.

prometheus_client would hold up the verbs for a quarter of a second at 5,000 nodes, so we write their lines in slices.
"""

import time
from collections.abc import Iterator

from extender.features.resource_policy.occupancy import cap_of, pods_in, waiting_in
from extender.metrics import IP_LIMITS, LONGEST_REFUSAL, REFUSED_PODS, UNIT_CAP, UNIT_PODS, UNIT_WAITING, ScrapedGauge
from extender.runtime.pacing import in_slices
from extender.scheduling.refusals import is_refused_by_us
from extender.state.cluster import Cluster

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[ScrapedGauge, tuple[str, ...], int]


async def gauge_text(cluster: Cluster) -> bytes:
    lines = {
        gauge: [f"# HELP {gauge.name} {gauge.meaning}\n# TYPE {gauge.name} gauge\n"]
        for gauge in (IP_LIMITS, UNIT_PODS, UNIT_CAP, UNIT_WAITING, REFUSED_PODS, LONGEST_REFUSAL)
    }
    for samples in (_ip_limits(cluster), _units(cluster), await _refusals(cluster)):
        async for gauge, values, number in in_slices(samples):
            pairs = zip(gauge.labels, values, strict=True)
            labels = ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in pairs)
            lines[gauge].append(f"{gauge.name}{labels and f'{{{labels}}}'} {number}\n")
    return "".join(map("".join, lines.values())).encode()


async def _refusals(cluster: Cluster) -> Iterator[Sample]:
    now, ages = time.time(), []
    async for pod in in_slices(list(cluster.pending.values())):
        if pod.pending and pod.scheduler in cluster.schedulers and not pod.terminating and is_refused_by_us(pod):
            ages.append(int(now - (pod.pending.unscheduled_since or pod.created)))
    return iter([(REFUSED_PODS, (), len(ages)), (LONGEST_REFUSAL, (), max(ages, default=0))])


def _ip_limits(cluster: Cluster) -> Iterator[Sample]:
    for name in cluster.nodes.existing():
        if (row := cluster.nodes.row_of.get(name)) and (strictest := cluster.ips.strictest(name)):
            source, limit = strictest
            yield IP_LIMITS, (name, source), int(cluster.nodes.ips_used[row]) if limit.is_shortage else limit.pods


def _units(cluster: Cluster) -> Iterator[Sample]:
    for key, policy in list(cluster.policies.valid.items()):
        waiting = waiting_in(policy)
        yield UNIT_WAITING, (key, "none"), waiting.without_a_seat
        for index, count in enumerate(waiting.by_unit):
            unit = key, str(index + 1)
            yield UNIT_PODS, unit, pods_in(policy, index)
            yield UNIT_WAITING, unit, count
            if (cap := cap_of(policy, index)) is not None:
                yield UNIT_CAP, unit, cap

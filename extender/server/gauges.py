"""The gauges that go over all nodes, units or pending pods. They are worked out for each scrape.

prometheus_client would hold up the verbs for a quarter of a second at 5,000 nodes, so we write their lines in slices.
"""

import time
from collections.abc import Iterator

from extender.features.feature import Features
from extender.runtime.metrics import SCRAPED, Sample
from extender.runtime.pacing import in_slices
from extender.scheduling import is_rejected_by_us
from extender.server.metrics import LONGEST_REFUSAL, REFUSED_PODS
from extender.state import Cluster

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


async def gauge_text(cluster: Cluster) -> bytes:
    lines = {gauge: [f"# HELP {gauge.name} {gauge.meaning}\n# TYPE {gauge.name} gauge\n"] for gauge in SCRAPED}
    for samples in (*(feature.gauges() for feature in cluster[Features]), await _rejections(cluster)):
        async for gauge, values, number in in_slices(samples):
            pairs = zip(gauge.labels, values, strict=True)
            labels = ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in pairs)
            lines[gauge].append(f"{gauge.name}{labels and f'{{{labels}}}'} {number}\n")
    return "".join(map("".join, lines.values())).encode()


async def _rejections(cluster: Cluster) -> Iterator[Sample]:
    now, ages = time.time(), []
    async for pod in in_slices(list(cluster.pending.values())):
        if pod.pending and pod.scheduler in cluster.schedulers and not pod.terminating and is_rejected_by_us(pod):
            ages.append(int(now - (pod.pending.unscheduled_since or pod.created)))
    return iter([(REFUSED_PODS, (), len(ages)), (LONGEST_REFUSAL, (), max(ages, default=0))])

"""Its Prometheus metrics."""

from prometheus_client import Counter

from extender.runtime.metrics import ScrapedGauge

EVICTIONS = Counter("extender_evictions", "Evictions, by strategy and result", ["strategy", "result"])
REPLACEMENTS = Counter(
    "extender_replacements",
    "Moves that replace first, by strategy and result: started, done or undone",
    ["strategy", "result"],
)
OPEN_MOVES = ScrapedGauge("extender_open_moves", "Pods that still serve while their replacement starts")

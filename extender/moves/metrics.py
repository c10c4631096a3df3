"""Its Prometheus metrics."""

from prometheus_client import Counter

EVICTIONS = Counter("extender_evictions", "Evictions, by strategy and result", ["strategy", "result"])

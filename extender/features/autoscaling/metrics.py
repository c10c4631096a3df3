"""Its Prometheus metrics."""

from prometheus_client import Counter, Gauge

STAND_INS = Gauge("extender_stand_ins", "Stand-ins that ask for a unit to grow", ["policy", "unit"])
ASKED_AT = Gauge("extender_growth_asked_timestamp_seconds", "When a unit was asked to grow", ["policy", "unit"])
SCALE_UP_FAILURES = Counter("extender_growth_setbacks", "Times that a unit did not grow for a kind of pod", ["cause"])
UNCOVERED = Gauge("extender_pods_without_stand_in", "Pods that wait under a policy or for a cache, and have none")
STATUS_WEBHOOK_MISSING = Gauge("extender_status_webhook_missing", "1 while pods cannot be hidden from autoscalers")
MARKED_NODES = Gauge("extender_marked_nodes", "Nodes that we have tainted, or keep from being scaled down", ["mark"])

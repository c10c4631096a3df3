"""Its Prometheus metrics."""

from prometheus_client import Counter

SHADOW_PLACEMENTS = Counter("extender_shadow_placements", "Bindings judged in shadow mode, by result", ["result"])
SHADOW_REFUSALS = Counter("extender_shadow_refusals", "Bindings that we would have refused, by rule", ["rule"])
SHADOW_OUTCOMES = Counter(
    "extender_shadow_outcomes", "Judged bindings that came to harm, by result and outcome", ["result", "outcome"]
)

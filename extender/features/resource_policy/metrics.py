"""Its Prometheus metrics."""

from extender.runtime.metrics import ScrapedGauge

UNIT_PODS = ScrapedGauge("extender_unit_pods", "Pods in a unit of a ResourcePolicy", ("policy", "unit"))
UNIT_CAP = ScrapedGauge("extender_unit_cap", "The most pods that a unit may hold now", ("policy", "unit"))
UNIT_WAITING = ScrapedGauge(
    "extender_unit_waiting_pods", "Unbound pods, by the first unit that has a place for them", ("policy", "unit")
)

"""Its Prometheus metrics."""

from extender.runtime.metrics import ScrapedGauge

COST = ScrapedGauge("extender_cost_per_month", "What the nodes cost, and whether that is an estimate", ("estimate",))
IDLE_COST = ScrapedGauge("extender_idle_cost_per_month", "The part of it for what is not used", ("estimate",))
SPOT_SHARE = ScrapedGauge("extender_spot_ratio", "The share of the nodes' cores that are spot")

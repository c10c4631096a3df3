"""Its Prometheus metrics."""

from extender.runtime.metrics import ScrapedGauge

FRESH_NODES = ScrapedGauge("extender_nodes_with_fresh_load", "Nodes whose load reading has not expired")

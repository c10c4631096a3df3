"""Its Prometheus metrics."""

from extender.runtime.metrics import ScrapedGauge

STUCK_PODS = ScrapedGauge("extender_pods_without_ip", "Bound pods that have failed to get an IP for a while")
IP_LIMITS = ScrapedGauge(
    "extender_node_ip_limit", "The pods that a node has IPs for, by the strictest source", ("node", "source")
)

"""Its Prometheus metrics."""

from prometheus_client import Counter

from extender.runtime.metrics import ScrapedGauge

NODE_EVENTS = Counter(
    "extender_node_verdicts", "What rounds of moves have found for a node, by the event's reason", ["reason"]
)
EMPTYING_NODES = ScrapedGauge("extender_emptying_nodes", "Nodes that are being emptied, or await their removal")

"""Its Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

from extender.runtime.metrics import ScrapedGauge

VERB_SECONDS = Histogram(
    "extender_verb_duration_seconds",
    "Time to answer a verb",
    ["verb"],
    buckets=[0.0001 * 2**step for step in range(17)],
)
REQUESTS = Counter("extender_requests", "Answers, by verb and HTTP status", ["verb", "code"])
REFUSALS = Counter("extender_refusals", "Nodes refused by filter, by rule", ["rule"])
DECISIONS = Counter("extender_decisions", "Filter calls, by whether any node passed", ["result"])
BINDS = Counter("extender_binds", "Bind calls, by result", ["result"])
ADMISSIONS = Counter("extender_admissions", "Pods seen by the webhook, by result", ["result"])
TAKEOVERS = Counter("extender_takeovers", "Times that this replica proved its caches and began to place pods")
RESERVATION_WAIT = Counter("extender_claim_wait_seconds", "Time that filter spent waiting for other pods' claims")
OPEN_RESERVATIONS = Gauge("extender_open_claims", "Pods that passed filter and are not yet seen bound")
NODES = Gauge("extender_nodes", "Nodes in the cache")
PODS = Gauge("extender_pods", "Unfinished pods in the cache")
REFUSED_PODS = ScrapedGauge("extender_refused_pods", "Pending pods whose every fitting node we have refused")
LONGEST_REFUSAL = ScrapedGauge("extender_longest_refusal_seconds", "How long the oldest of them has had no node")
READY = Gauge("extender_ready", "1 while verbs are answered")

"""Every Prometheus metric of the service. No label ever holds a pod's name or contents."""

from typing import NamedTuple

from prometheus_client import Counter, Gauge, Histogram


class ScrapedGauge(NamedTuple):
    """One that server/gauges.py works out for each scrape."""

    name: str
    meaning: str
    labels: tuple[str, ...]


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
WRITES = Counter("extender_writes", "Background API writes, by purpose and result", ["purpose", "result"])
EVICTIONS = Counter("extender_evictions", "Evictions, by strategy and result", ["strategy", "result"])
LISTS = Counter("extender_lists", "Complete lists of a resource", ["resource"])
TASK_RESTARTS = Counter("extender_task_restarts", "Background tasks that failed and were started again", ["task"])
TAKEOVERS = Counter("extender_takeovers", "Times that this replica proved its caches and began to place pods")
CLAIM_WAIT = Counter("extender_claim_wait_seconds", "Time that filter spent waiting for other pods' claims")
SHADOW_PLACEMENTS = Counter("extender_shadow_placements", "Bindings judged in shadow mode, by result", ["result"])
SHADOW_REFUSALS = Counter("extender_shadow_refusals", "Bindings that we would have refused, by rule", ["rule"])
SHADOW_OUTCOMES = Counter(
    "extender_shadow_outcomes", "Judged bindings that came to harm, by result and outcome", ["result", "outcome"]
)
SOURCE_UP = Gauge("extender_source_up", "1 while a cache is current enough to be used", ["resource"])
CACHE_AGE = Gauge("extender_cache_age_seconds", "Time since a cache was last known current", ["resource"])
OPEN_CLAIMS = Gauge("extender_open_claims", "Pods that passed filter and are not yet seen bound")
BROKEN_OBJECTS = Gauge("extender_broken_objects", "Objects with a fault that was reported in the log")
FRESH_NODES = Gauge("extender_nodes_with_fresh_load", "Nodes whose load reading has not expired")
NODES = Gauge("extender_nodes", "Nodes in the cache")
PODS = Gauge("extender_pods", "Unfinished pods in the cache")
WRITE_BACKLOG = Gauge("extender_write_backlog", "Background API writes that are waiting")
STAND_INS = Gauge("extender_stand_ins", "Stand-ins that ask for a unit to grow", ["policy", "unit"])
ASKED_AT = Gauge("extender_growth_asked_timestamp_seconds", "When a unit was asked to grow", ["policy", "unit"])
SETBACKS = Counter("extender_growth_setbacks", "Times that a unit did not grow for a kind of pod", ["cause"])
UNCOVERED = Gauge("extender_pods_without_stand_in", "Pods that wait under a policy or for a cache, and have none")
STATUS_WEBHOOK_MISSING = Gauge("extender_status_webhook_missing", "1 while pods cannot be hidden from autoscalers")
MARKED_NODES = Gauge("extender_marked_nodes", "Nodes that we have tainted, or keep from being scaled down", ["mark"])
STUCK_PODS = Gauge("extender_pods_without_ip", "Bound pods that have failed to get an IP for a while")
REFUSED_PODS = ScrapedGauge("extender_refused_pods", "Pending pods whose every fitting node we have refused", ())
LONGEST_REFUSAL = ScrapedGauge("extender_longest_refusal_seconds", "How long the oldest of them has had no node", ())
IP_LIMITS = ScrapedGauge(
    "extender_node_ip_limit", "The pods that a node has IPs for, by the strictest source", ("node", "source")
)
UNIT_PODS = ScrapedGauge("extender_unit_pods", "Pods in a unit of a ResourcePolicy", ("policy", "unit"))
UNIT_CAP = ScrapedGauge("extender_unit_cap", "The most pods that a unit may hold now", ("policy", "unit"))
UNIT_WAITING = ScrapedGauge(
    "extender_unit_waiting_pods", "Unbound pods, by the first unit with a seat", ("policy", "unit")
)
READY = Gauge("extender_ready", "1 while verbs are answered")
LEADER = Gauge("extender_leader", "1 while this replica may run controllers")

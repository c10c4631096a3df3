"""Its Prometheus metrics. No label ever holds a pod's name."""

from prometheus_client import Counter, Gauge

SCRAPED: list["ScrapedGauge"] = []


class ScrapedGauge:
    """One that goes over all nodes, units or pending pods, and so is worked out only for a scrape."""

    def __init__(self, name: str, meaning: str, labels: tuple[str, ...] = ()) -> None:
        self.name, self.meaning, self.labels = name, meaning, labels
        SCRAPED.append(self)


Sample = tuple[ScrapedGauge, tuple[str, ...], float]

WRITES = Counter("extender_writes", "Background API writes, by purpose and result", ["purpose", "result"])
LISTS = Counter("extender_lists", "Complete lists of a resource", ["resource"])
TASK_RESTARTS = Counter("extender_task_restarts", "Background tasks that failed and were started again", ["task"])
SOURCE_UP = Gauge("extender_source_up", "1 while a cache is current enough to be used", ["resource"])
CACHE_AGE = Gauge("extender_cache_age_seconds", "Time since a cache was last known current", ["resource"])
BROKEN_OBJECTS = Gauge("extender_broken_objects", "Objects with a fault that was reported in the log")
WRITE_BACKLOG = Gauge("extender_write_backlog", "Background API writes that are waiting")
LEADER = Gauge("extender_leader", "1 while this replica may run controllers")

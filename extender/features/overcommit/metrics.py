"""Its Prometheus metrics."""

from extender.runtime.metrics import ScrapedGauge

OFFERED = ScrapedGauge("extender_batch_offered", "What our nodes offer to Batch pods, in cores or bytes", ("resource",))
BOUND = ScrapedGauge("extender_batch_bound", "What the Batch pods on them request, likewise", ("resource",))

"""The `overcommit` section. Thresholds are in Koordinator's or ACK's ConfigMap."""

from extender.base.documents import Model
from extender.base.values import Period


class OvercommitConfig(Model):
    enabled: bool = False  # offer idle capacity to Batch pods, and evict them when services need it
    interval: Period = 30  # how often the offers are worked out

"""Koordinator's and ACK's names for Batch pods and for quality of service, which we take unchanged."""

from collections.abc import Mapping

BATCH_RESOURCES = {"cpu": "kubernetes.io/batch-cpu", "memory": "kubernetes.io/batch-memory"}  # millicores, and bytes
QOS_CLASS = "koordinator.sh/qosClass"  # a label
BEST_EFFORT = "BE"
# Annotations. Of a pair, the first wins.
CPU_BURST = "koordinator.sh/cpuBurst", "alibabacloud.com/cpuBurst"
MEMORY_QOS = "koordinator.sh/memoryQOS", "alibabacloud.com/memoryQOS"
_ACKS_QOS_CLASS = "alibabacloud.com/qosClass"
QOS_ANNOTATIONS = *CPU_BURST, *MEMORY_QOS, _ACKS_QOS_CLASS

KOORDINATORS_CRD = "nodeslos.slo.koordinator.sh"


def qos_class(labels: Mapping[str, str], annotations: Mapping[str, str]) -> str:
    return (labels.get(QOS_CLASS) or annotations.get(_ACKS_QOS_CLASS, "")).upper()

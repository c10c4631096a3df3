"""The labels and annotations, ours and other programs', by which a pod or a node asks to be left alone."""

from extender.base.values import seconds
from extender.kube import objects

EVICT = "scheduler-extender/evict"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_BY_VALUE = {
    EVICT: ("false",),
    SAFE_TO_EVICT: ("false", "on-completion"),
    "scheduling.koordinator.sh/eviction-cost": ("2147483647",),
}
_BY_PRESENCE = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
KEEPING = "cluster-autoscaler.kubernetes.io/scale-down-disabled", _DO_NOT_DISRUPT  # on a node
KEPT_WITH = "scheduler-extender/kept-with"  # those of the two that are ours, and not the user's own
OPT_OUT_KEYS = (*_BY_VALUE, _BY_PRESENCE, *KEEPING, KEPT_WITH)


def _is_undisruptable(value: str, pod: objects.Pod, now: float) -> bool:
    """Karpenter takes `true`, or a duration from the pod's start. Whoever wrote anything else meant to protect it."""
    try:
        return now < objects.epoch(pod.status.start_time, now) + seconds(value)
    except ValueError:
        return value != "false"


def has_opted_out(pod: objects.Pod, now: float) -> bool:
    said = {key: value.lower() for key, value in (pod.metadata.labels | pod.metadata.annotations).items()}
    if _BY_PRESENCE in said or any(said.get(key) in values for key, values in _BY_VALUE.items()):
        return True
    return _DO_NOT_DISRUPT in said and _is_undisruptable(said[_DO_NOT_DISRUPT], pod, now)


def is_kept_by_its_user(node: objects.Node) -> bool:
    annotations = node.metadata.annotations
    return any(annotations.get(key) == "true" and key not in annotations.get(KEPT_WITH, "") for key in KEEPING)

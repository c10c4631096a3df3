"""Which namespaces a ClusterResourcePolicy covers."""

from collections.abc import Mapping

from extender.kube.selectors import Selector, satisfies
from extender.state.pods.affinity import NAMESPACE_LABEL

_SYSTEM_PREFIXES = "kube-", "openshift", "gke-", "gmp-", "aks-", "cattle-"
_SYSTEM_NAMES = {
    *("app-routing-system", "calico-apiserver", "calico-system", "cert-manager", "fluid-system", "gatekeeper-system"),
    *("istio-system", "karpenter", "koordinator-system", "kyverno", "scheduler-extender", "tigera-operator"),
}


def _is_system(name: str) -> bool:
    return name.startswith(_SYSTEM_PREFIXES) or name in _SYSTEM_NAMES


def covers(terms: Selector, name: str, labels: Mapping[str, str] | None) -> bool | None:
    """None if that turns on labels that we have not read."""
    by_name = [one for one in terms if one.key == NAMESPACE_LABEL]
    is_named = any(one.operator == "In" for one in by_name)
    if not all(satisfies(name, one) for one in by_name) or (_is_system(name) and not is_named):
        return False
    if labels is None and len(by_name) < len(terms):
        return None
    return all(satisfies((labels or {}).get(one.key), one) for one in terms if one.key != NAMESPACE_LABEL)

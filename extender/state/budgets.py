"""PodDisruptionBudgets, counted as kube-scheduler's preemption counts them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from extender.kube import objects
from extender.kube.selectors import selects
from extender.state.pods.pods import Pod


class _Spec(objects.Struct):
    selector: objects.LabelSelector | None = None
    max_unavailable: int | str | None = None
    min_available: int | str | None = None


class _Status(objects.Struct):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] = {}


class Budget(objects.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def forbids_all(self) -> bool:
        """However many replicas there are."""
        return str(self.spec.max_unavailable) in ("0", "0%") or self.spec.min_available == "100%"

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.spec.selector is not None and selects(self.spec.selector, labels)

    def covers(self, pod: Pod) -> bool:
        is_counted = pod.terminating or pod.name in self.status.disrupted_pods
        return not is_counted and self.selects(pod.labels)


class Budgets:
    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, Budget]] = {}

    def keys(self) -> list[str]:
        return [key for budgets in self._by_namespace.values() for key in budgets]

    def put(self, budget: Budget, _now: float) -> None:
        self._by_namespace.setdefault(budget.namespace, {})[budget.key] = budget

    def remove(self, key: str, _now: float) -> None:
        namespace = key.partition("/")[0]
        self._by_namespace.get(namespace, {}).pop(key, None)
        if not self._by_namespace.get(namespace):
            self._by_namespace.pop(namespace, None)

    def selecting(self, namespace: str, labels: Mapping[str, str]) -> list[Budget]:
        return [budget for budget in self._by_namespace.get(namespace, {}).values() if budget.selects(labels)]

    def _over(self, pod: Pod) -> list[Budget]:
        return [budget for budget in self._by_namespace.get(pod.namespace, {}).values() if budget.covers(pod)]

    def split(self, victims: Iterable[Pod]) -> tuple[list[Pod], list[Pod]]:
        """Taken in this order: those that their budgets allow, and those that would violate one."""
        spent, allowed, violating = Counter[str](), list[Pod](), list[Pod]()
        for pod in victims:
            budgets = self._over(pod)
            if all(spent[budget.key] < budget.status.disruptions_allowed for budget in budgets):
                spent.update(budget.key for budget in budgets)
                allowed.append(pod)
            else:
                violating.append(pod)
        return allowed, violating

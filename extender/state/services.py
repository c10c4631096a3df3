"""The selectors of Services, by which kube-scheduler spreads the pods that have no replicating owner."""

from collections.abc import Collection, Mapping

from extender.kube import objects
from extender.kube.selectors import Label

_Place = tuple[str, Label]  # the namespace, and one label of the selector


class Services:
    def __init__(self) -> None:
        self._places: dict[str, _Place] = {}
        self._selectors: dict[_Place, dict[str, dict[str, str]]] = {}

    def keys(self) -> Collection[str]:
        return self._places.keys()

    def put(self, service: objects.Service, now: float) -> None:
        self.remove(service.key, now)
        if selector := service.spec.selector:
            place = self._places[service.key] = service.namespace, next(iter(selector.items()))
            self._selectors.setdefault(place, {})[service.key] = selector

    def remove(self, key: str, _now: float) -> None:
        if place := self._places.pop(key, None):
            del self._selectors[place][key]
            if not self._selectors[place]:
                del self._selectors[place]

    def selector_for(self, namespace: str, labels: Mapping[str, str]) -> dict[str, str]:
        """Of all the Services that select such a pod, together."""
        found = (one for label in labels.items() for one in self._selectors.get((namespace, label), {}).values())
        return {key: value for one in found if one.items() <= labels.items() for key, value in one.items()}

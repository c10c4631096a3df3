"""The extended resources that DRA supplies, which no node need list."""

import msgspec

from extender.kube import objects
from extender.kube.resources import Resource
from extender.runtime.handler import EventHandler, Optional

DEVICE_CLASSES = Resource("DeviceClass", "resource.k8s.io/v1", "deviceclasses", True)
_IMPLICIT = "deviceclass.resource.kubernetes.io/"  # every class can be requested by this and its name


class _Spec(objects.Struct):
    extended_resource_name: str = ""


class DeviceClass(objects.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def device_classes_handler(supplied: dict[str, set[str]]) -> EventHandler[DeviceClass]:
    """Keeps the names of the resources, by class."""

    def put(item: DeviceClass, _now: float) -> None:
        supplied[item.metadata.name] = {_IMPLICIT + item.metadata.name, item.spec.extended_resource_name} - {""}

    return EventHandler(
        DEVICE_CLASSES,
        DeviceClass,
        put,
        lambda name, _: supplied.pop(name, None),
        supplied.keys,
        key=lambda item: item.metadata.name,
        optional=Optional("a device that no node lists is taken to be missing"),
    )

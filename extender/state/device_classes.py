"""The extended resources that DRA supplies, which no node need list."""

import msgspec

from extender.kube import objects
from extender.kube.resources import Resource

DEVICE_CLASSES = Resource("DeviceClass", "resource.k8s.io/v1", "deviceclasses", True)
_IMPLICIT = "deviceclass.resource.kubernetes.io/"  # every class can be requested by this and its name


class _Spec(objects.Struct):
    extended_resource_name: str = ""


class DeviceClass(objects.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)

    def supplied(self) -> set[str]:
        return {_IMPLICIT + self.metadata.name, self.spec.extended_resource_name} - {""}

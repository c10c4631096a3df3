"""Finds what the chart has installed: by its Deployments, or with only the chart's own rights by its pods."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version

import msgspec

from extender.kube import objects
from extender.kube.client import ApiError, Client, decode
from extender.kube.resources import PODS, Resource
from extender.state import IGNORE_LABEL
from extender.tools.doctor.findings import CHART, Shell

_DEPLOYMENTS = Resource("Deployment", "apps/v1", "deployments")
_NAME, _RELEASE = "app.kubernetes.io/name", "app.kubernetes.io/instance"
_HELMS_MARK = "checksum/config"  # which the plain manifests lack


class _Container(objects.Struct):
    name: str = ""
    image: str = ""
    args: tuple[str, ...] = ()


class _Named(objects.Struct):
    name: str = ""


class _Volume(_Named):
    config_map: _Named | None = None


class _PodSpec(objects.Struct):
    service_account_name: str = "default"
    containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class _State(objects.Struct):
    waiting: objects.Condition | None = None


class _ContainerStatus(_Named):
    ready: bool = False
    state: _State = msgspec.field(default_factory=_State)


class _PodStatus(objects.Struct):
    phase: str = "Pending"
    conditions: tuple[objects.Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class OwnPod(objects.Object):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    @property
    def arguments(self) -> tuple[str, ...]:
        return next((one.args for one in self.spec.containers if one.name == "extender"), ())

    @property
    def owner(self) -> str | None:
        """The chart gives its Deployment and its ConfigMap one name. None for a pod that is not ours."""
        names = (one.config_map.name for one in self.spec.volumes if one.name == "config" and one.config_map)
        return next(names, None) if self.arguments[:1] == ("serve",) and IGNORE_LABEL in self.metadata.labels else None


class _DeploymentSpec(objects.Struct):
    replicas: int = 1
    template: OwnPod = msgspec.field(default_factory=OwnPod)


class _Deployment(objects.Object):
    spec: _DeploymentSpec = msgspec.field(default_factory=_DeploymentSpec)


@dataclass
class Installation:
    namespace: str
    name: str
    template: OwnPod
    replicas: int | None  # None if its Deployment cannot be read
    pods: list[OwnPod] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_shadow(self) -> bool:
        return "--shadow" in self.template.arguments

    @property
    def other_version(self) -> str | None:
        """Its image's tag, if that names another release than this one."""
        images = (one.image for one in self.template.spec.containers if one.name == "extender")
        found = re.search(r":v?(\d+\.\d+\.\d+)(@|$)", next(images, ""))
        return found[1] if found and found[1] != version("scheduler-extender") else None

    @property
    def account(self) -> str:
        return self.template.spec.service_account_name

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.account}"

    def flag(self, name: str) -> str | None:
        values = (one.partition("=")[2] for one in self.template.arguments if one.startswith(f"{name}="))
        return next(values, None)

    def object_in(self, flag: str) -> tuple[str, str] | None:
        """The namespace and the name that the flag gives."""
        namespace, _, name = (self.flag(flag) or "").partition("/")
        return (namespace, name) if namespace and name else None

    def upgrade(self, shell: Shell, *values: str) -> str | None:
        """The command that puts back all that the chart makes. None without Helm."""
        metadata = self.template.metadata
        if _HELMS_MARK not in metadata.annotations or _RELEASE not in metadata.labels:
            return None
        flags = f"--namespace={self.namespace}", "--reset-then-reuse-values", *(f"--set={one}" for one in values)
        return shell.helm("upgrade", metadata.labels[_RELEASE], CHART, *flags)


async def find_installations(client: Client) -> tuple[list[Installation], ApiError | None]:
    """The live ones come first. The error is why one with no pod would be missed. Raises ApiError."""
    found: dict[tuple[str, str], Installation] = {}
    refusal = None
    try:
        for raw in await client.items(_DEPLOYMENTS.at(), labelSelector=_NAME):
            with suppress(ApiError):
                one = decode(raw, _Deployment)
                if one.spec.template.owner == one.metadata.name:
                    key = one.namespace, one.metadata.name
                    found[key] = Installation(*key, one.spec.template, one.spec.replicas)
    except ApiError as error:
        refusal = error
    pods = [decode(raw, OwnPod) for raw in await client.items(PODS.at(), labelSelector=f"{_NAME},{IGNORE_LABEL}")]
    for pod in sorted(pods, key=lambda pod: -objects.epoch(pod.metadata.creation_timestamp)):
        if pod.owner and not pod.metadata.deletion_timestamp and pod.status.phase not in ("Succeeded", "Failed"):
            key = pod.namespace, pod.owner
            if refusal:
                found.setdefault(key, Installation(*key, pod, None))
            if key in found:
                found[key].pods.append(pod)
    return sorted(found.values(), key=lambda one: (one.is_shadow, one.key)), refusal

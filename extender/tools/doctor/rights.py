"""Whether an installation's service account may do all that its config needs. The reviews store nothing."""

import asyncio
import shlex
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from extender.features.permissions import SHADOW, WEBHOOK, facts_of
from extender.features.registry import PERMISSIONS, Config
from extender.kube import resources
from extender.kube.client import ApiError, Client, decode
from extender.kube.resources import CONFIG_MAPS, LEASES, PODS, Address, Resource
from extender.tools.doctor.findings import Finding, Level, Shell
from extender.tools.doctor.installations import Installation

_WHO_AM_I = Resource("SelfSubjectReview", "authentication.k8s.io/v1", "selfsubjectreviews")
_MAY_I = Resource("SelfSubjectAccessReview", "authorization.k8s.io/v1", "selfsubjectaccessreviews")
_MAY_THEY = Resource("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews")
_RBAC = "rbac.authorization.k8s.io"
_AT_ONCE = 8


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str

    @classmethod
    def to(cls, verb: str, address: Address) -> "Right":
        resource = address.resource
        return cls(verb, resource.group, resource.plural, address.subresource, address.namespace, address.name)

    def __str__(self) -> str:
        kind = f"{self.resource}.{self.group}".rstrip(".") + (self.subresource and f"/{self.subresource}")
        return " ".join(filter(None, (self.verb, kind, self.name, self.namespace and f"in {self.namespace}")))

    def as_rule(self) -> dict[str, list[str]]:
        rule = {"apiGroups": [self.group], "resources": [f"{self.resource}/{self.subresource}".rstrip("/")]}
        return rule | {"verbs": [self.verb]} | ({"resourceNames": [self.name]} if self.name else {})


# One right from each of the built-in roles that the chart binds for kube-scheduler.
_BUILT_IN = {
    Right.to("delete", PODS.at()): "system:kube-scheduler",
    Right.to("update", resources.VOLUMES.at()): "system:volume-scheduler",
}


def needed_by(one: Installation, config: Config) -> list[Right]:
    facts = facts_of(config) | ({SHADOW} if one.is_shadow else {WEBHOOK} if one.flag("--webhook-listen") else set())
    home = config.autoscaling.namespace or one.namespace
    calls = [
        (verb, right.resource.at(home * right.is_namespaced, name, right.subresource))
        for right in PERMISSIONS
        if right.is_needed(facts)
        for name in right.names or ("",)
        for verb in right.verbs.split()
    ]
    if lease := one.object_in("--follow-lease"):
        calls += [("create", LEASES.at(lease[0])), *((verb, LEASES.at(*lease)) for verb in ("get", "update"))]
    if summary := one.object_in("--shadow-summary"):
        calls += [(verb, CONFIG_MAPS.at(*summary)) for verb in ("get", "patch")]
    return list(dict.fromkeys([*(Right.to(*call) for call in calls), *(() if one.is_shadow else _BUILT_IN)]))


async def _review(client: Client, resource: Resource, **body: object) -> Any:
    asked = {"apiVersion": resource.api_version, "kind": resource.kind} | body
    return decode(await client.send("create", resource.at(), asked), dict[str, Any])["status"]


async def own_user(client: Client) -> str | None:
    try:
        return str((await _review(client, _WHO_AM_I))["userInfo"]["username"])
    except ApiError:
        return None


async def _lacking(client: Client, one: Installation, rights: list[Right], is_us: bool) -> list[Right]:
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{one.namespace}", "system:authenticated"]
    resource, who = (_MAY_I, {}) if is_us else (_MAY_THEY, {"user": one.user, "groups": groups})
    lacking = []
    for start in range(0, len(rights), _AT_ONCE):
        batch = rights[start : start + _AT_ONCE]
        asked = (_review(client, resource, spec=who | {"resourceAttributes": right._asdict()}) for right in batch)
        for right, answer in zip(batch, await asyncio.gather(*asked, return_exceptions=True), strict=True):
            if isinstance(answer, BaseException):
                raise answer
            lacking += [] if answer.get("allowed") else [right]
    return lacking


def _grants(one: Installation, lacking: list[Right]) -> Iterator[dict[str, Any]]:
    """Named after what they hold, so that a later fix does not replace an earlier one."""

    def made(kind: str, namespace: str, about: object, **rest: object) -> dict[str, Any]:
        name = f"{one.name}-{sha256(repr((one.user, about)).encode()).hexdigest()[:8]}"
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata} | rest

    def binding(kind: str, namespace: str, role: str) -> dict[str, Any]:
        subjects = [{"kind": "ServiceAccount", "name": one.account, "namespace": one.namespace}]
        reference = {"apiGroup": _RBAC, "kind": kind, "name": role}
        return made(f"{kind}Binding", namespace, role, roleRef=reference, subjects=subjects)

    own = [right for right in lacking if right not in _BUILT_IN]
    for namespace in sorted({right.namespace for right in own}):
        rules = [right.as_rule() for right in own if right.namespace == namespace]
        yield (role := made("Role" if namespace else "ClusterRole", namespace, rules, rules=rules))
        yield binding(role["kind"], namespace, role["metadata"]["name"])
    yield from (binding("ClusterRole", "", _BUILT_IN[right]) for right in lacking if right in _BUILT_IN)


async def check_rights(client: Client, one: Installation, config: Config, shell: Shell, *, is_us: bool) -> Finding:
    account, rights = f"service account {one.namespace}/{one.account}", needed_by(one, config)
    try:
        lacking = await _lacking(client, one, rights, is_us)
    except ApiError as error:
        return Finding("rights", Level.UNCHECKED, f"The rights of the {account} are not known: {error}")
    if not lacking:
        return Finding("rights", Level.OK, f"The {account} has the {len(rights)} rights that were asked about")
    if Right.to("list", PODS.at()) in lacking:  # any tenant can make a look-alike, so we hand out no grant for it
        text = f"The {account} may not even list pods. If {one.key} is yours, give it the chart's roles (rbac.create)"
        return Finding("rights", Level.PROBLEM, text)
    words = (f"act as {_BUILT_IN[right]}" if right in _BUILT_IN else str(right) for right in lacking)
    grants = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": list(_grants(one, lacking))})
    command = f"printf %s {shlex.quote(grants.decode())} | {shell.kubectl('apply', '--filename=-')}"
    return Finding("rights", Level.PROBLEM, f"The {account} may not: {'; '.join(words)}", command)

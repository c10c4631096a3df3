"""The advice as strategic merge patches, for kubectl or Kustomize. Nothing here applies them."""

import logging
import re
from collections import Counter
from collections.abc import Collection

import msgspec
import yaml

from extender.base.escapes import printable
from extender.features.recommend.objects import WORKLOADS
from extender.kube import objects
from extender.kube.objects import Json
from extender.kube.quantity import spelled
from extender.state import Workload
from extender.tools.doctor.findings import Shell
from extender.tools.manifests import Manifest, read_each
from extender.tools.recommend.advice import Advice, Listing, lasting

log = logging.getLogger(__name__)

_WORTH_A_ROLLOUT = 0.1  # of the request


def _resources(advice: Advice) -> Json:
    """A request above its limit would be refused, so the limit rises with it. It may be a LimitRange's."""
    changed = {
        name: one
        for name, one in (("cpu", advice.cpu), ("memory", advice.memory))
        if abs(one.advised - one.request) > _WORTH_A_ROLLOUT * one.request or one.passes_limit
    }
    parts = ("requests", changed), ("limits", {name: one for name, one in changed.items() if one.passes_limit})
    return {key: {name: spelled(name, one.advised) for name, one in part.items()} for key, part in parts if part}


def _objection(advice: Advice, owner: objects.DaemonSet | None, namespaces: Collection[str]) -> str | None:
    if owner is None or all(one.name != advice.container for one in lasting(owner.spec.template.spec)):
        return "its template lacks it"  # and a patch would add it, with no image
    if any(one.controller for one in owner.metadata.owner_references):
        return "an operator owns the workload, and would undo that"
    if advice.namespace == "kube-system" and advice.namespace not in namespaces:
        return "--namespace does not name kube-system"
    return None


def patches_for(listing: Listing, manifests: list[Manifest], namespaces: Collection[str] = ()) -> dict[Workload, Json]:
    owners = {
        Workload(one.namespace, kind, one.metadata.name): one
        for kind, resource in WORKLOADS.items()
        for one in read_each(manifests, resource, objects.DaemonSet)
    }
    specs: dict[Workload, dict[str, list[Json]]] = {}
    for advice in (one for one in listing.containers if _resources(one)):
        title = f"{'/'.join(advice.workload)}, container {advice.container}"
        if why := _objection(advice, owners.get(advice.workload), namespaces):
            log.warning("%s: no patch, as %s", title, why)
            continue
        if advice.notes:
            log.warning("%s: %s", title, "; ".join(advice.notes))
        is_sidecar = any(
            one.name == advice.container for one in owners[advice.workload].spec.template.spec.init_containers
        )
        listed = specs.setdefault(advice.workload, {}).setdefault("initContainers" if is_sidecar else "containers", [])
        listed.append({"name": advice.container, "resources": _resources(advice)})
    return {workload: {"spec": {"template": {"spec": spec}}} for workload, spec in specs.items()}


def for_kubectl(patches: dict[Workload, Json], shell: Shell) -> str:
    def command(workload: Workload, patch: Json) -> str:
        namespace, kind, name = workload
        words = (
            "patch",
            f"{kind.lower()}/{name}",
            f"--namespace={namespace}",
            "--patch",
            msgspec.json.encode(patch).decode(),
        )
        return printable(shell.kubectl(*words)) + "\n"

    return "".join(command(*one) for one in patches.items())


def for_kustomize(patches: dict[Workload, Json], manifests: list[Manifest]) -> str:
    """A Component. A base often has no namespace, so a target names one only where its name is not enough."""
    named = Counter((one.kind, one.read_as(objects.Object).metadata.name) for one in manifests if one.kind in WORKLOADS)
    entries = []
    for (namespace, kind, name), patch in patches.items():
        target = {"kind": kind, "name": re.escape(name).replace("\\-", "-")}
        target |= {"namespace": namespace} if named[kind, name] > 1 else {}
        whole = {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}} | patch
        entries.append({"target": target, "patch": yaml.safe_dump(whole, sort_keys=False)})
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": entries}
    return yaml.dump(component, Dumper=_InBlocks, sort_keys=False)


class _InBlocks(yaml.SafeDumper):
    """Writes a text of many lines as one that can be read."""


_InBlocks.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)

"""The advice as strategic merge patches, for kubectl or Kustomize. Nothing here applies them."""

import logging
import re
from collections import Counter

import msgspec
import yaml

from extender.base.escapes import printable
from extender.features.recommend.objects import WORKLOADS
from extender.kube import objects
from extender.kube.objects import Json
from extender.kube.quantity import amounts, spelled
from extender.state import Workload
from extender.tools.doctor.findings import Shell
from extender.tools.manifests import Manifest, read_each
from extender.tools.recommend.advice import Advice, Listing, lasting

log = logging.getLogger(__name__)

_WORTH_A_ROLLOUT = 0.1  # of the request


def _resources(advice: Advice, container: objects.Container) -> Json:
    """A request above its limit would be refused, so the limit rises with it."""
    sizes, limits = {"cpu": advice.cpu, "memory": advice.memory}, amounts(container.resources.limits, "limits")
    changed = {
        name: one.advised
        for name, one in sizes.items()
        if one.advised > one.request or one.advised < (1 - _WORTH_A_ROLLOUT) * one.request
    }
    raised = {name: amount for name, amount in changed.items() if amount > limits.get(name, amount)}
    parts = ("requests", changed), ("limits", raised)
    return {key: {name: spelled(name, amount) for name, amount in part.items()} for key, part in parts if part}


def patches_for(listing: Listing, manifests: list[Manifest]) -> dict[Workload, Json]:
    """Only for the containers in a template: a patch would add an injected one to it, with no image."""
    templates = {
        Workload(one.namespace, kind, one.metadata.name): one.spec.template.spec
        for kind, resource in WORKLOADS.items()
        for one in read_each(manifests, resource, objects.DaemonSet)
    }
    specs: dict[Workload, dict[str, list[Json]]] = {}
    for advice in listing.containers:
        stated = lasting(templates.get(advice.workload, objects.PodSpec()))
        if (container := next((one for one in stated if one.name == advice.container), None)) is None:
            log.warning(
                "%s gets no patch for %s, as its template lacks it", "/".join(advice.workload), advice.container
            )
        elif resources := _resources(advice, container):
            key = "initContainers" if container.is_sidecar else "containers"
            specs.setdefault(advice.workload, {}).setdefault(key, []).append(
                {"name": container.name, "resources": resources}
            )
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

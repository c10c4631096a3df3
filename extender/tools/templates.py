"""The pod that a workload's controller would create from its manifest."""

import msgspec

from extender.kube import objects
from extender.state.pods.pods import REVISION_LABEL
from extender.tools.manifests import Manifest

KINDS = ("Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob")
_NEW_REVISION = "new"


class _Spec(objects.Struct):
    replicas: int | None = None
    parallelism: int = 1
    template: objects.Pod | None = None


class _JobTemplate(objects.Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _OuterSpec(_Spec):
    job_template: _JobTemplate | None = None
    volume_claim_templates: tuple[objects.Object, ...] = ()


class _Workload(objects.Object):
    spec: _OuterSpec = msgspec.field(default_factory=_OuterSpec)


def pod_of(manifest: Manifest) -> tuple[objects.Pod, int]:
    """The pod, and how many of it are wanted. Raises ValueError."""
    if manifest.kind == "Pod":
        return manifest.read_as(objects.Pod), 1
    if manifest.kind not in KINDS:
        raise ValueError(f"kind: expected one of {', '.join(KINDS)}")
    workload = manifest.read_as(_Workload)
    spec = workload.spec.job_template.spec if workload.spec.job_template else workload.spec
    if spec.template is None:
        raise ValueError("spec.template: this key is required")
    pod, name = spec.template, workload.metadata.name
    kind = manifest.kind.removeprefix("Cron")
    pod.metadata.name, pod.metadata.namespace = name, workload.namespace
    pod.metadata.owner_references = (objects.Owner(kind, name, controller=True),)
    pod.metadata.labels |= {  # what the controllers add, as a policy may select or group by it
        "Deployment": {REVISION_LABEL: _NEW_REVISION},
        "StatefulSet": {"controller-revision-hash": _NEW_REVISION},
        "Job": {"job-name": name, "batch.kubernetes.io/job-name": name},
    }.get(kind, {})
    claimed = [one.metadata.name for one in workload.spec.volume_claim_templates]  # each replaces a volume of its name
    pod.spec.volumes = tuple(one for one in pod.spec.volumes if one.name not in claimed)
    pod.spec.volumes += (objects.Volume(ephemeral=objects.Present()),) * len(claimed)
    return pod, spec.parallelism if spec.replicas is None else spec.replicas

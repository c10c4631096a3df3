"""What a snapshot says of itself, and notes on its pods for what it leaves out."""

from extender.features.prices.config import DOLLARS
from extender.kube import objects
from extender.kube.deployments import Deployment, DeploymentSpec, DeploymentStrategy
from extender.kube.resources import Resource
from extender.state import Pod

ORIGIN = Resource("SnapshotOrigin", "scheduler-extender/v1alpha1", "snapshotorigins")  # only in snapshots
NO_SURGE = "scheduler-extender/no-surge"  # on a pod whose Deployment allows none
_RECREATED = Deployment(spec=DeploymentSpec(strategy=DeploymentStrategy("Recreate")))


class Origin(objects.Object):
    """It is named after the cluster, and was created when the snapshot was taken."""

    currency: str = DOLLARS  # of the nodes' prices
    lacks_hpas: bool = False  # as they could not be read


def deployment_like(pod: Pod, source: objects.Pod) -> Deployment | None:
    """For files that lack the pod's own."""
    if pod.workload is None or pod.workload.kind != "Deployment":
        return None
    return _RECREATED if NO_SURGE in source.metadata.annotations else Deployment()

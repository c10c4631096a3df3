"""Our release on the real nodes, installed by the manual's own commands."""

import io
import re
import subprocess
import tarfile
from datetime import datetime

from tests.nodes.cluster import PATIENCE, is_ready
from tests.nodes.images import LAST_RELEASE_COMMIT
from tests.support.chart import NAME
from tests.support.processes import ROOT

IN_OURS = f"--namespace={NAME}"
ON_BIG = r"nodeSelector.kubernetes\.io/hostname=big"  # a value that keeps our pods from the IPs of tiny
_PATIENTLY = f"--wait --timeout={2 * PATIENCE}s --set webhook.timeoutSeconds=30"


def block_in(document, having):
    """A shell block of the manual, but that the nodes hold the image already, and are given the time that they need."""
    (block,) = (one for one in re.findall(r"```sh\n(.*?)```", (ROOT / document).read_text(), re.S) if having in one)
    return re.sub(r"(?m)^docker .*", "", block).replace("--wait", _PATIENTLY)


def last_releases_chart(folder):
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", LAST_RELEASE_COMMIT, "deploy/chart"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "deploy/chart"


def replicas(cluster):
    return cluster.items("pods", IN_OURS, f"--selector=app.kubernetes.io/name={NAME}")


def are_ready(cluster, count):
    return [*map(is_ready, replicas(cluster))] == [True] * count


def leader(cluster):
    holders = [one["spec"].get("holderIdentity", "").partition("_")[0] for one in cluster.items("leases", IN_OURS)]
    return next((one for one in replicas(cluster) if one["metadata"]["name"] in holders), None)


def seconds_to_ready(replica):
    """From the start of the extender's container."""
    (status,) = (one for one in replica["status"]["containerStatuses"] if one["name"] == "extender")
    (ready,) = (one for one in replica["status"]["conditions"] if one["type"] == "Ready")
    began, ended = map(datetime.fromisoformat, (status["state"]["running"]["startedAt"], ready["lastTransitionTime"]))
    return (ended - began).total_seconds()

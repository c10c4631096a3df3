"""The KubeSchedulerConfiguration that wires us in. docs/install.md gives the reason for each setting."""

from pathlib import Path
from typing import Any

from extender.scheduling.scoring import WEIGHT
from extender.state import DEFAULT_SCHEDULER, SAMPLED_SUFFIX


def scheduler_config(
    url: str,
    scheduler_name: str,
    lease_namespace: str = "kube-system",
    ignorable: bool = False,
    kubeconfig: Path | None = None,
    tls_files: dict[str, Path] | None = None,
) -> dict[str, Any]:
    extender: dict[str, Any] = {
        "urlPrefix": url.rstrip("/"),
        **{f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")},
        "weight": WEIGHT,
        "nodeCacheCapable": True,
        "ignorable": ignorable,
        "httpTimeout": "10s",
    }
    if ignorable:
        del extender["bindVerb"]  # kube-scheduler never ignores a failed bind
    if tls_files:
        extender |= {"enableHTTPS": True, "tlsConfig": {key: str(path) for key, path in tls_files.items()}}
    every_candidate = {"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": 100}}
    config: dict[str, Any] = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"qps": 200, "burst": 400} | ({"kubeconfig": str(kubeconfig)} if kubeconfig else {}),
        "percentageOfNodesToScore": 100,
        "profiles": [
            {"schedulerName": scheduler_name, "percentageOfNodesToScore": 100, "pluginConfig": [every_candidate]},
            {"schedulerName": scheduler_name + SAMPLED_SUFFIX, "percentageOfNodesToScore": 0},
        ],
        "extenders": [extender],
    }
    if scheduler_name != DEFAULT_SCHEDULER:  # a second scheduler must not compete for the first one's Lease
        lease = {"resourceName": scheduler_name, "resourceNamespace": lease_namespace}
        config["leaderElection"] = {"leaderElect": True, **lease}
    return config

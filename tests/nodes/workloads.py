"""Pods that really run, in the namespace shop."""

from collections import Counter

from tests.nodes.cluster import IPS_OF_TINY, is_ready
from tests.nodes.images import BUSYBOX
from tests.support import build

SHOP = "shop"


def deployment(name, replicas, script="sleep inf", **options):
    made = build.deployment(name, replicas, **{"cpu": "10m", "terminationGracePeriodSeconds": 1} | options)
    made["spec"]["template"]["spec"]["containers"][0] |= {"image": BUSYBOX, "args": ["sh", "-c", script]}
    return made


def pods_of(cluster, app, namespace=SHOP):
    found = cluster.items("pods", f"--namespace={namespace}", f"--selector=app={app}")
    return [one for one in found if "deletionTimestamp" not in one["metadata"]]


def running(cluster, app):
    """By node."""
    return Counter(one["spec"]["nodeName"] for one in pods_of(cluster, app) if is_ready(one))


def start(cluster, made):
    """Returns where its pods run."""
    cluster.apply(SHOP, made)
    cluster.until(lambda: running(cluster, made["metadata"]["name"]).total() == made["spec"]["replicas"])
    return running(cluster, made["metadata"]["name"])


def remove(cluster, *apps):
    """Their IPs are free afterwards."""
    cluster.kubectl("delete", "deployments", "--ignore-not-found", f"--namespace={SHOP}", *apps)
    cluster.until(lambda: not cluster.items("pods", f"--namespace={SHOP}", f"--selector=app in ({','.join(apps)})"))


def free_ips_of_tiny(cluster):
    return IPS_OF_TINY - len(cluster.items("pods", "--all-namespaces", "--field-selector=spec.nodeName=tiny"))


def sandbox_failures(cluster, app):
    events = cluster.items("events", f"--namespace={SHOP}", "--field-selector=reason=FailedCreatePodSandBox")
    return [one for one in events if one["involvedObject"]["name"].startswith(f"{app}-")]

"""The limits, counted from the API's own objects with none of the extender's code."""

from collections import Counter

from tests.support.build import IPS


def ip_limit(node):
    return int(node["metadata"].get("annotations", {}).get(IPS, 10**9))


def pool_of(node):
    return node["metadata"]["labels"]["pool"]


class Limits:
    """`caps` are by pool, for the pods labelled app=web. `nodes` and `pods` are by name."""

    def __init__(self, caps, nodes, pods):
        self.caps, self.nodes, self.pods = caps, nodes, pods

    def takes_room(self, pod):
        return pod["metadata"].get("labels", {}).get("app") == "web" and "deletionTimestamp" not in pod["metadata"]

    def usage(self):
        """IPs by node, and places by pool."""
        bound = [(pod, pod["spec"]["nodeName"]) for pod in self.pods.values() if "nodeName" in pod["spec"]]
        ips = Counter(node for pod, node in bound if not pod["spec"].get("hostNetwork"))
        return ips, Counter(pool_of(self.nodes[node]) for pod, node in bound if self.takes_room(pod))

    def breaches(self):
        ips, units = self.usage()
        found = [f"{count} pods on {name}" for name, count in ips.items() if count > ip_limit(self.nodes[name])]
        return found + [f"{count} in {pool}" for pool, count in units.items() if count > self.caps.get(pool, 0)]

    def with_room(self, pod, names):
        ips, units = self.usage()
        has_ip = (name for name in names if pod["spec"].get("hostNetwork") or ips[name] < ip_limit(self.nodes[name]))
        pools = {name: pool_of(self.nodes[name]) for name in has_ip}
        return [
            name for name, pool in pools.items() if not self.takes_room(pod) or units[pool] < self.caps.get(pool, 0)
        ]

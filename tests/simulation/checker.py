"""Holds the invariants against what the API stores and what the verbs answer."""

from collections import Counter, defaultdict

from tests.simulation.scheduler import is_terminating, name_of, priority_of
from tests.support.limits import Limits, ip_limit, pool_of

_LONGEST_RESERVATION = 60  # on a pod whose end a relist has hidden


class Checker:
    def __init__(self, api, caps, cooldown):
        self._api, self._cooldown = api, cooldown
        self._nodes, self._pods = api.objects["nodes"], api.objects["pods"]
        self.limits = Limits(caps, self._nodes, self._pods)
        self._promised = defaultdict(set)  # for each pod, every node that it was ever led towards
        self._last_word = {}  # for each pod that is bound or gone: the version that says so, and the pod
        self._has_killed, self._preempted_through = {}, {}
        self.counts = Counter()
        api.watchers["pods"].append(self._on_write)

    def _on_write(self, version, kind, pod):
        name = name_of(pod)
        if "nodeName" in pod["spec"] and name not in self._last_word:
            self.counts["bindings"] += 1
            self._promised[name].add(pod["spec"]["nodeName"])
            self._has_killed.pop(name, None)
        if kind == "DELETED" or "nodeName" in pod["spec"]:
            self._last_word[name] = version, pod
        assert not (breaches := self.limits.breaches()), breaches

    def _may_be_on(self, link, nodes):
        """The pods that a replica with this link must take to be on these nodes, or on their way there."""
        for name, promised in self._promised.items():
            version, pod = self._last_word.get(name, (float("inf"), self._pods.get(name)))
            is_there = name in self._pods and pod["spec"].get("nodeName") in nodes
            if is_there or (version > link.shown["pods"] and not promised.isdisjoint(nodes)):
                yield pod

    def answered(self, link, verb, request, answer):
        if verb == "preempt":  # room may be held for it anywhere
            self._promised[name_of(request["Pod"])].update(self._nodes)
            self._preempted_through.setdefault(name_of(request["Pod"]), set()).add(link)
        elif verb == "filter" and (passed := answer["NodeNames"]):
            self._excuse_the_forgotten(link)
            pod = request["Pod"]
            if self.limits.takes_room(pod):
                self._check_order(link, pod, request["NodeNames"], pool_of(self._nodes[passed[0]]))
            self._promised[name_of(pod)].update(passed)

    def _excuse_the_forgotten(self, link):
        """Once kube-scheduler has dropped a nomination, only the process that saw the preemption knows of it."""
        for name in [name for name in self._has_killed if self._preempted_through[name] != {link}]:
            if name in self._pods and not self._pods[name]["status"].get("nominatedNodeName"):
                self.excuse(name)

    def _check_order(self, link, pod, offered, chosen):
        for pool, cap in self.limits.caps.items():
            if pool == chosen or (link.listed_at > 5 and self._api.loop.now < link.listed_at + _LONGEST_RESERVATION):
                return
            members = [name for name, node in self._nodes.items() if pool_of(node) == pool]
            assigned = [one for one in self._may_be_on(link, members) if one["metadata"]["labels"].get("app") == "web"]
            self.counts["units passed over"] += 1
            for name in (name for name in offered if name in members and len(assigned) < cap):
                used = len(list(self._may_be_on(link, [name]))) + 1000 * bool(self._cooldown)
                cores = int(self._nodes[name]["status"]["allocatable"]["cpu"])
                assert used >= min(ip_limit(self._nodes[name]), cores), f"{name_of(pod)} skipped {name}, which had room"

    def preempted(self, name, node):
        self.counts["preemptions"] += 1
        assert name not in self._has_killed, f"{name} killed on {self._has_killed[name]}, and again on {node}"
        self._has_killed[name] = node

    def excuse(self, name):
        """kube-scheduler drops the nomination of a pod for which a call fails."""
        self._has_killed.pop(name, None)

    def unfinished(self, reachable):
        """What must not be so once the faults have stopped."""
        on_node = Counter(pod["spec"].get("nodeName") for pod in self._pods.values())
        for name, pod in self._pods.items():
            if "nodeName" not in pod["spec"] and not is_terminating(pod):
                free = [
                    one
                    for one in reachable(pod)
                    if on_node[one] < int(self._nodes[one]["status"]["allocatable"]["cpu"])
                ]
                if room := self.limits.with_room(pod, free):
                    yield f"{name} is Pending beside room on {room}"
                if priority_of(pod) and name in self._has_killed:
                    yield f"{name} killed on {self._has_killed[name]} for nothing"

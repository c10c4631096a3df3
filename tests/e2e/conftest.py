from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.control_plane import DATASET_CRD, POLICY_CRD, ControlPlane
from tests.support.processes import Extender, until
from tests.support.stand_ins import MetricsApi, Relay


@pytest.fixture(scope="session")
def running_plane(tmp_path_factory, need):
    for name in ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"):
        need(name)
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture
def plane(running_plane):
    running_plane.install(POLICY_CRD)
    running_plane.install(DATASET_CRD)
    yield running_plane
    running_plane.clear()


class Rig(ExitStack):
    """Starts what a test needs, stops it afterwards, and reads where the pods went."""

    def __init__(self, plane):
        super().__init__()
        self.plane = plane
        self.extenders = []

    def extender(self, *arguments, kubeconfig=None, wait=True, **config):
        source = "--kubeconfig", kubeconfig or self.plane.kubeconfig
        return self.adopt(Extender(self.plane.folder, *source, *arguments, config=config), wait)

    def adopt(self, extender, wait=True):
        self.extenders.append(self.enter_context(extender))
        return extender.ready() if wait else extender

    def scheduler(self, extender, **options):
        return self.enter_context(self.plane.scheduler(extender.url, **options))

    def start(self, *, verbs=None, controllers=False, **config):
        if controllers:
            self.enter_context(self.plane.controller_manager())
        extender = self.extender(**config)
        self.scheduler(extender, verbs=verbs)
        return extender

    def metrics(self, **cores):
        api = self.enter_context(MetricsApi(self.plane))
        api.nodes = lambda: cores
        return api

    def relay(self, user=None):
        return self.enter_context(Relay(self.plane, user))

    def nodes(self, prefix=""):
        """Pods a node. Those that kube-scheduler gave up on for now count as "refused", the rest as "waiting"."""

        def place(pod):
            was_refused = any(one.get("reason") == "Unschedulable" for one in pod["status"].get("conditions", []))
            return pod["spec"].get("nodeName") or ("refused" if was_refused else "waiting")

        return Counter(map(place, self.plane.pods(prefix)))

    def pools(self, prefix=""):
        return Counter(name.partition("-")[0] for name in self.nodes(prefix).elements())

    def expect(self, prefix="", seconds=60, **pools):
        until(lambda: self.pools(prefix) == Counter(pools), seconds, lambda: self.pools(prefix))

    def settled(self, prefix=""):
        until(lambda: "waiting" not in self.nodes(prefix), 60, lambda: self.nodes(prefix))
        return self.nodes(prefix)


@pytest.fixture
def rig(plane):
    with Rig(plane) as rig:
        yield rig
    for extender in rig.extenders:
        print(extender.log())
        assert "Traceback" not in extender.log()

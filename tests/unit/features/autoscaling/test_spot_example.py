"""The example that puts a cluster on spot, where on-demand nodes are full and new ones are slow to come."""

from collections import Counter
from random import Random

import pytest
import yaml

from tests.simulation.live import live
from tests.simulation.neighbours import Autoscaler
from tests.support.build import TOLERATE_VIRTUAL, namespace, node, pod, pods, policy, unit, virtual_node
from tests.support.processes import ROOT
from tests.support.world import World

EXAMPLE = list(yaml.safe_load_all((ROOT / "deploy/examples/cluster-on-spot.yaml").read_text()))
ON_SPOT = {"karpenter.sh/capacity-type": "spot"}
NODES = node("full", {"pool": "demand"}, cpu=2), node("spot", ON_SPOT | {"pool": "spot"}, cpu=20), namespace("default")
WAITS = {"whenTryNextUnits": {"policy": "TimeoutOrExceedMax", "timeout": "3m"}}


@pytest.mark.parametrize(
    ("policies", "at_once"), [(EXAMPLE, 8), ([policy(unit("demand", 2), unit("spot"), unit("demand"), **WAITS)], 0)]
)
def test_the_floor_gets_a_node_and_nothing_else_is_bought(policies, at_once):
    fillers = pods("fill", 2, cpu=1, on="full")
    with live(*NODES, *fillers, *policies, autoscaling={"enabled": True, "growthTimeout": "600s"}) as site:
        autoscaler = Autoscaler(site.api, Random(0), {"demand": 9}, cpu=2)
        deliver = autoscaler._deliver
        autoscaler._deliver = lambda made: site.loop.happen(45, deliver, made)
        site.wait(10)
        site.deploy("web", 10)
        site.wait(20)
        assert Counter(site.placed("web"))["spot"] == at_once
        site.wait(100)
        assert (Counter(site.placed("web"))["spot"], len(set(site.placed("web"))), len(site.nodes)) == (8, 2, 3)


def test_a_pod_that_rules_out_every_unit_is_left_alone():
    world = World(*NODES, virtual_node(), *EXAMPLE)
    of_a_set, deployed = {"statefulset.kubernetes.io/pod-name": "db-0"}, {"pod-template-hash": "1"}
    assert world.allowed(pod("db-0", of_a_set), ["spot"]) == set()
    assert world.allowed(pod("db-0", of_a_set, nodeSelector=ON_SPOT), ["spot"]) == {"spot"}
    wishes = {"nodeSelector": {"type": "virtual-kubelet"}, "tolerations": TOLERATE_VIRTUAL}
    assert world.allowed(pod("web", deployed, **wishes), ["virtual"]) == {"virtual"}

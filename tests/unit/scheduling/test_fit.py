import pytest

from extender.scheduling import fit
from tests.support.build import ZONE, node, pod, pods, spread_over
from tests.support.world import World

WEB = {"app": "web"}


@pytest.mark.parametrize(("kind", "is_own"), [("ephemeral", True), ("emptyDir", False)])
def test_an_ephemeral_volume_may_be_tied_to_a_zone_and_a_scratch_folder_is_not(kind, is_own):
    world = World()
    spec = world.record(pod("p", volumes=[{"name": "v", kind: {}}])).spec
    assert fit.has_own_volumes(world.cluster, "default", spec) == is_own


@pytest.mark.parametrize(("taints_policy", "feasible"), [("Honor", [3]), ("Ignore", [])])
def test_a_tainted_zone_counts_for_a_spread_unless_that_honours_taints(taints_policy, feasible):
    tainted = node("b", zone="b", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    world = World(node("a", zone="a"), tainted, node("c", zone="c"))
    world.add(*pods("a", 2, WEB, on="a"), pod("c", WEB, on="c"))
    one = pod("p", WEB, topologySpreadConstraints=spread_over(ZONE, WEB, nodeTaintsPolicy=taints_policy))
    assert fit.feasible_rows(world.cluster, world.record(one)).tolist() == feasible

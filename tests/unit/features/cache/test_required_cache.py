from extender.features.cache.required_cache import NO_CACHE, NO_DATASETS
from extender.kube.resources import DATASETS
from tests.support.build import node, pod, pvc
from tests.support.world import World

READER = pod("p", {"fluid.io/dataset.data.sched": "required"}, pvcs=["data"])


def test_only_a_pod_that_requires_a_cache_waits_while_datasets_cannot_be_read():
    world = World(node("n"), pvc("data"))
    world.cluster.unread.add(DATASETS)
    assert (world.statuses(READER), world.passing(pod("q", pvcs=["data"]))) == ({"n": NO_DATASETS}, ["n"])


def test_the_remedy_names_the_dataset_unless_the_api_is_at_fault():
    decision = World(node("n"), pvc("data")).decide(READER)
    assert "default/data" in decision.explain(NO_CACHE, 1).remedy
    assert "API" in decision.explain(NO_DATASETS, 1).remedy

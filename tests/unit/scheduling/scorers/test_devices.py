from tests.support.build import node, pod, reading
from tests.support.world import World

GPU = "nvidia.com/gpu"


def with_gpus(name, count, **options):
    return pod(name, containers=[{"resources": {"limits": {GPU: str(count)}}}], **options)


def test_a_pod_joins_the_node_whose_devices_are_partly_taken():
    world = World(node("whole", extra={GPU: "8"}), node("begun", extra={GPU: "8"}), with_gpus("old", 3, on="begun"))
    world.add(reading("whole", 0), reading("begun", 5))
    assert world.passing(with_gpus("p", 1)) == ["begun", "whole"]

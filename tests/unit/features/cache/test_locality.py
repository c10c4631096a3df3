import pytest

from tests.support.build import REGION, ZONE, cached, dataset, is_in, node, pod, pvc, reading
from tests.support.world import World

NORTH = {REGION: "north"}
REQUIRED = {"fluid.io/dataset.data.sched": "required"}
READER = pod("p", pvcs=["data"])


def geography(holder_labels, *more, **config):
    """The nearer a node is to the cache, the busier it is."""
    nodes = [
        node("holder", NORTH | holder_labels, zone="n1"),
        node("zone", NORTH | {"rack": "r1"}, zone="n1"),
        node("region", NORTH, zone="n2"),
        node("far", {REGION: "south"}, zone="s1"),
    ]
    readings = [reading(name, used) for name, used in {"holder": 9, "zone": 6, "region": 3, "far": 0}.items()]
    return World(*nodes, *readings, *more, **config)


def by_score(world, one):
    scores = world.scores(one)
    assert len(set(scores.values())) == len(scores), scores
    return sorted(scores, key=scores.get, reverse=True)


def test_tiers_outrank_load():
    assert by_score(geography(cached("data"), dataset("data"), pvc("data")), READER) == [
        "holder",
        "zone",
        "region",
        "far",
    ]


def test_weights_can_let_load_win():
    world = geography(cached("data"), pvc("data"), cache={"preferred": [{"name": "fluid.io/node", "weight": 1}]})
    scores = world.scores(READER)
    assert world.passing(READER)[0] == max(scores, key=scores.get) == "far"


def test_any_topology_key_can_be_a_tier():
    tiers = {"preferred": [{"name": "rack", "weight": 60}], "required": ["fluid.io/node", "rack"]}
    world = geography(cached("data") | {"rack": "r1"}, pvc("data"), cache=tiers)
    assert world.passing(pod("p", REQUIRED, pvcs=["data"])) == ["zone", "holder"]


@pytest.mark.parametrize(("length", "uses_uid"), [(43, False), (44, True)])
def test_a_long_name_gives_way_to_the_uid(length, uses_uid):
    name = "d" * length
    label = {"fluid.io/s-1234" if uses_uid else f"fluid.io/s-default-{name}": "true"}
    world = geography(label, dataset(name, uid="1234"), pvc(name, {"fluid.io/managed-by": name}))
    assert world.passing(pod("p", pvcs=[name]))[0] == "holder"
    assert geography(label, pvc(name, label)).passing(pod("p", pvcs=[name]))[0] == "holder"


@pytest.mark.parametrize(
    "link",
    [
        [pvc("data", {"fluid.io/dataset.referring-name": "real", "fluid.io/dataset.referring-namespace": "lake"})],
        [pvc("data"), dataset("data", mounts=[{"mountPoint": "dataset://lake/real/sub/path"}])],
        [pvc("data", {"fluid.io/managed-by": "ref"}), dataset("ref", mounts=[{"mountPoint": "dataset://lake/real"}])],
    ],
)
def test_a_reference_leads_to_the_physical_dataset(link):
    world = geography(cached("real", "lake"), dataset("real", namespace="lake"), *link)
    assert world.passing(pod("p", REQUIRED, pvcs=["data"])) == ["holder"]


def test_the_datasets_affinity_stands_in_until_there_are_workers():
    affinity = {"required": {"nodeSelectorTerms": [is_in(ZONE, "n2")]}}
    world = geography({}, dataset("data", nodeAffinity=affinity), pvc("data"))
    assert by_score(world, READER) == ["region", "zone", "holder", "far"]
    assert world.passing(pod("p", REQUIRED, pvcs=["data"])) == []
    world.add(node("far", {REGION: "south"} | cached("data"), zone="s1"))
    assert world.passing(pod("p", REQUIRED, pvcs=["data"])) == ["far"]
    assert by_score(world, READER)[0] == "far"


def test_several_datasets_add_up_and_each_required_one_holds():
    nodes = node("both", cached("data") | cached("more")), node("one", cached("data")), node("none")
    world = World(*nodes, pvc("data"), pvc("more"), reading("both", 9))
    assert by_score(world, pod("p", pvcs=["data", "more"])) == ["both", "one", "none"]
    strict = REQUIRED | {"fluid.io/dataset.more.sched": "required"}
    assert world.passing(pod("p", strict, pvcs=["data", "more"])) == ["both"]


@pytest.mark.parametrize(("other_cores", "winner"), [(1, "other"), (3, "other"), (4, "holder")])
def test_pods_without_data_avoid_cache_nodes_unless_the_rest_are_clearly_busier(other_cores, winner):
    world = World(node("holder", cached("data")), node("other"), reading("holder", 1), reading("other", other_cores))
    assert world.passing(pod("p"))[0] == winner


def test_opting_out_turns_the_whole_rule_off():
    world = geography(cached("data"), pvc("data"))
    assert by_score(world, pod("p", REQUIRED | {"fluid.io/enable-injection": "false"}, pvcs=["data"]))[0] == "far"


def test_an_unseen_claim_holds_up_only_a_pod_that_requires_it():
    world = geography(cached("data"))
    assert len(world.passing(READER)) == len(world.passing(pod("p", REQUIRED))) == 4
    assert world.passing(pod("p", REQUIRED, pvcs=["data"])) == []
    world.add(pvc("data", {}))
    assert len(world.passing(pod("p", REQUIRED, pvcs=["data"]))) == 4

from operator import ge

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from extender.features.overcommit.conversion import Conversions
from extender.kube.objects import PodStatus, Resources
from extender.server.new_pods import patch_for
from extender.state.pods.resources import resources_of
from tests.support.batch import BEST_EFFORT, CPU, KOORDINATOR, MEMORY, Colocated
from tests.support.build import owned_by, pod

MIB = 2**20


def asking(*resources, **options):
    containers = [{"name": f"c{index}", "resources": one} for index, one in enumerate(resources)]
    return pod("p", BEST_EFFORT, containers=containers, **options)


def converted(manifest, *others):
    world = Colocated(*others)
    world.cluster[Conversions].assume_the_charts_class()
    return world.cluster[Conversions].spec_for(world.record(manifest))


@pytest.mark.parametrize(
    ("stated", "batch", "limits"),
    [
        ({"requests": {"cpu": 1, "memory": "1Mi"}}, (1000, MIB), {"cpu": "1000m", "memory": str(200 * MIB)}),
        ({"requests": {"cpu": 1}, "limits": {"cpu": 2, "memory": "2Mi"}}, (1000, 2 * MIB), {"cpu": 2, "memory": "2Mi"}),
        (
            {"requests": {CPU: "1k"}, "limits": {CPU: "2k", MEMORY: "1Mi"}},
            (1000, MIB),
            {"cpu": "2000m", "memory": str(MIB)},
        ),
    ],
)
def test_requests_become_batch_ones_and_limits_real_ones(stated, batch, limits):
    requests = {"cpu": "0", "memory": "0", CPU: str(batch[0]), MEMORY: str(batch[1])}
    assert converted(asking(stated)).containers[0].resources == Resources(requests, limits)


def test_a_pod_that_states_nothing_is_given_no_limit_that_could_kill_it():
    assert converted(asking({})).containers[0].resources == Resources({CPU: "250", MEMORY: str(200 * MIB)})


def test_it_gets_the_lowest_priority_unless_its_own_is_lower():
    own = [converted(asking({}, priority=one, priorityClassName="own")) for one in (5500, -2000)]
    assert [(one.priority, one.priority_class_name) for one in own] == [
        (-1000, "default-scheduler-batch"),
        (-2000, "own"),
    ]


def test_other_pods_stay_as_they_are():
    assert converted(pod("p", {"koordinator.sh/qosClass": "LS"})) is None
    assert converted(asking({}, meta=owned_by("DaemonSet", "logs"))) is None
    assert converted(asking({}), KOORDINATOR) is None
    assert patch_for(Colocated(enabled=False).cluster, "default", asking({})) == []
    assert converted(pod("p", meta={"annotations": {"alibabacloud.com/qosClass": "BE"}})).priority == -1000


def test_outside_our_namespaces_a_pod_changes_its_scheduler_only_if_it_is_converted():
    def patch(manifest, *others):
        return patch_for(Colocated(*others, schedulerName="ours").cluster, "default", manifest, only_if_batch=True)

    assert patch(asking({}))[0]["value"] == "ours-sampled"
    assert patch(asking({}), KOORDINATOR) == patch(asking({}, meta=owned_by("DaemonSet", "logs"))) == []


@st.composite
def containers(draw):
    stated = {"requests": {}, "limits": {}}
    for name in ("cpu", "memory"):
        least = draw(st.integers(1, 9))
        for key, value in (("requests", least), ("limits", least + draw(st.integers(0, 9)))):
            stated[key] |= {name: value} if draw(st.booleans()) else {}
    return {"resources": stated, "restartPolicy": draw(st.sampled_from(["", "Always"]))}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(containers(), min_size=1, max_size=3), st.lists(containers(), max_size=2))
def test_any_pod_asks_for_no_less_than_before_holds_no_ordinary_room_and_is_converted_only_once(main, init):
    world = Colocated()
    before = world.record(pod("p", BEST_EFFORT, containers=main, initContainers=init))
    spec = world.cluster[Conversions].spec_for(before)
    after = resources_of(spec, PodStatus())
    assert all(map(ge, after.batch, map(before.resources.requests.get, ("cpu", "memory"), (0, 0))))
    assert not (after.requests.get("cpu") or after.requests.get("memory"))
    again = replace(before, resources=after, pending=before.pending._replace(spec=spec))
    assert resources_of(world.cluster[Conversions].spec_for(again), PodStatus()).batch == after.batch

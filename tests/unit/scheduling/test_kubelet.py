"""Nodes whose kubelet turns pods away."""

import pytest

from tests.support.build import node, owned_by, pod, reading, stamp
from tests.support.world import START, World

RAN = {"containerStatuses": [{"state": {"terminated": {"startedAt": stamp(START - 5)}}}]}
WEB = owned_by("ReplicaSet", "web")
REPLICA, STRANGER = pod("p", meta=WEB), pod("q")


def world_with(*failed):
    return World(node("idle"), node("busy"), reading("idle", 0), reading("busy", 9.5), *failed)


def failed(on="idle", ago=1, namespace="default", **status):
    meta = WEB | {"creationTimestamp": stamp(START - ago), "namespace": namespace}
    return pod(f"failed-{on}", on=on, meta=meta, status={"phase": "Failed", "reason": "OutOfcpu"} | status)


@pytest.mark.parametrize(
    "reason", ["OutOfcpu", "OutOfpods", "UnexpectedAdmissionError", "TopologyAffinityError", "Evicted"]
)
def test_it_comes_last_for_ten_minutes(reason):
    world = world_with(failed(reason=reason))
    assert (world.best(REPLICA), world.best(REPLICA, ["idle"])) == ("busy", "idle")
    world.wait(600)
    world.add(reading("idle", 0), reading("busy", 5))
    assert world.best(REPLICA) == "idle"


@pytest.mark.parametrize(("reason", "best"), [("OutOfcpu", "busy"), ("Evicted", "busy"), ("SysctlForbidden", "idle")])
def test_other_workloads_heed_only_what_is_wrong_with_the_node(reason, best):
    assert world_with(failed(reason=reason)).best(STRANGER) == best


def test_one_workload_does_not_herd_the_others_onto_a_few_nodes():
    world = world_with(node("second"), reading("second", 1), failed(), failed("second"))
    assert (world.best(REPLICA), world.best(STRANGER)) == ("busy", "idle")


@pytest.mark.parametrize(
    "one",
    [failed(ago=601), failed(namespace="other"), failed(reason=""), failed(reason="DeadlineExceeded"), failed(**RAN)],
)
def test_other_failures_do_not_count(one):
    assert world_with(one).best(REPLICA) == "idle"


def test_where_all_reject_the_one_that_did_so_longest_ago_is_tried():
    assert world_with(failed(), failed("busy", ago=60)).best(REPLICA) == "busy"

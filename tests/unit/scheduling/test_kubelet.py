"""Nodes whose kubelet turns pods away."""

import pytest

from tests.support.build import node, pod, reading, stamp
from tests.support.world import START, World

RAN = {"containerStatuses": [{"state": {"terminated": {"startedAt": stamp(START - 5)}}}]}


def world_with(*failed):
    return World(node("idle"), node("busy"), reading("idle", 0), reading("busy", 9.5), *failed)


def failed(on="idle", ago=1, namespace="default", **status):
    meta = {"creationTimestamp": stamp(START - ago), "namespace": namespace}
    return pod(f"failed-{on}", on=on, meta=meta, status={"phase": "Failed", "reason": "OutOfcpu"} | status)


@pytest.mark.parametrize(
    "reason", ["OutOfcpu", "OutOfpods", "UnexpectedAdmissionError", "TopologyAffinityError", "Evicted"]
)
def test_it_comes_last_for_ten_minutes(reason):
    world = world_with(failed(reason=reason))
    assert (world.best(pod("p")), world.best(pod("p"), ["idle"])) == ("busy", "idle")
    world.wait(600)
    world.add(reading("idle", 0), reading("busy", 5))
    assert world.best(pod("p")) == "idle"


@pytest.mark.parametrize(
    "one",
    [failed(ago=601), failed(namespace="other"), failed(reason=""), failed(reason="DeadlineExceeded"), failed(**RAN)],
)
def test_other_failures_do_not_count(one):
    assert world_with(one).best(pod("p")) == "idle"


def test_where_all_reject_the_one_that_did_so_longest_ago_is_tried():
    assert world_with(failed(), failed("busy", ago=60)).best(pod("p")) == "busy"

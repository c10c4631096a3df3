"""What becomes of a move with each answer to its eviction, and under a new leader."""

import json

import pytest

from extender.moves.machine import Phase
from extender.moves.metrics import EVICTIONS
from extender.moves.recent import Moves
from tests.simulation.clock import EPOCH
from tests.simulation.live import with_a_hot_node

RECORD = "scheduler-extender/move"
ROUND = 5
# As 0.2.0 wrote it, for a move at the start of the clock.
OLD_RECORD = (
    '{"workload":["default","Deployment","web"],"uid":"gone","source":"a-1","destination":"a-2","load":[800.0,1048576.0],'
    '"at":1800000000.5,"changed_at":0.0,"bystanders":["web-p0","web-p1","web-p2"]}'
)


def first_eviction(site):
    site.wait_for(site.evictions)
    site.wait(0.5)


def phases(site):
    return [move.phase for move in site.cluster[Moves]]


def records(site):
    return [json.loads(event["metadata"]["annotations"][RECORD]) for event in site.events("Rebalanced")]


def test_an_accepted_move_is_recorded_and_is_done_once_the_readings_cover_it():
    with with_a_hot_node() as site:
        first_eviction(site)
        (record,) = records(site)
        assert record.keys() == json.loads(OLD_RECORD).keys()
        assert (record["uid"], record["source"], record["destination"]) == ("web-p0", "a-0", "a-2")
        site.wait(55)
        assert phases(site) == [Phase.SETTLING]
        site.wait(20)
        assert phases(site) == [Phase.DONE]


@pytest.mark.parametrize("status", [429, 500], ids=["from a budget", "from two budgets"])
def test_after_a_refusal_the_workload_is_left_alone_for_five_rounds(status):
    with with_a_hot_node() as site:
        site.answer_with("eviction", lambda _: status)
        first_eviction(site)
        site.wait(4 * ROUND)
        assert (len(site.evictions()), phases(site), records(site)) == (1, [], [])
        site.wait(2 * ROUND)
        assert len(site.evictions()) == 2


@pytest.mark.parametrize("status", [404, 409, 504], ids=["404", "409", "a lost answer"])
def test_a_pod_that_stays_without_a_refusal_is_tried_again_in_the_next_round(status):
    with with_a_hot_node() as site:
        site.answer_with("eviction", lambda _: status)
        first_eviction(site)
        assert (phases(site), records(site)) == ([], [])
        site.wait(ROUND)
        assert site.evictions() == ["web-p0", "web-p0"]


@pytest.mark.parametrize("status", [500, 504])
@pytest.mark.parametrize("grace", [0, 30], ids=["gone", "terminating"])
def test_a_move_stands_if_the_answer_is_lost_and_the_pod_is_leaving(status, grace):
    with with_a_hot_node() as site:
        site.api.grace = grace
        site.answer_with("eviction", lambda call: site.api.evict(call) and status)
        first_eviction(site)
        assert (phases(site), [one["uid"] for one in records(site)]) == ([Phase.SETTLING], ["web-p0"])


def evict_and_be_cut_off(site, call):
    site.api.evict(call)
    site.extender.link.faults.start("lost answers", 0.3, 1)
    return 504


def evict_after_the_answer(site, call):
    site.loop.happen(0.3, site.api.evict, call)
    return 504


@pytest.mark.parametrize("answer", [evict_and_be_cut_off, evict_after_the_answer])
def test_a_workload_rests_after_an_eviction_whose_outcome_could_not_be_read_at_once(answer):
    with with_a_hot_node() as site:
        site.answer_with("eviction", lambda call: answer(site, call))
        first_eviction(site)
        site.api.other_load["a-0"] += 0.8
        site.api.create("nodes", {**site.nodes["a-2"], "metadata": {"name": "a-3", "labels": {"pool": "a"}}})
        site.wait(30)
        assert site.evictions() == ["web-p0"]


def test_a_replacement_that_is_bound_before_the_answer_goes_where_it_was_planned():
    def evict_and_answer_late(call):
        call.answer_delay = 3
        return site.api.evict(call)

    with with_a_hot_node() as site:
        site.answer_with("eviction", evict_and_answer_late)
        first_eviction(site)
        assert (phases(site), site.placed("web")) == ([Phase.EVICTING], ["a-0", "a-1", "a-2"])
        site.wait(3)
        assert (phases(site), [one["destination"] for one in records(site)]) == ([Phase.SETTLING], ["a-2"])


@pytest.mark.parametrize(
    ("status", "result", "level"), [(429, "blocked", "INFO"), (403, "failed", "WARNING")], ids=["a budget", "an error"]
)
def test_an_eviction_that_a_budget_blocks_is_told_apart_from_one_that_fails(caplog, status, result, level):
    def counted():
        totals = (one for one in EVICTIONS.collect()[0].samples if one.name.endswith("_total"))
        return sum(one.value for one in totals if one.labels["result"] == result)

    caplog.set_level("INFO", "extender.moves.mover")
    before = counted()
    with with_a_hot_node() as site:
        site.answer_with("eviction", lambda _: status)
        first_eviction(site)
    assert counted() == before + 1
    assert [one.levelname for one in caplog.records if one.name == "extender.moves.mover"] == [level]


def test_a_dry_run_only_tells():
    with with_a_hot_node(dryRun=True) as site:
        site.wait(30)
        (event,) = site.events("WouldRebalance")
        assert event["message"].startswith("Would evict for a move to a-2: a-0 has stayed hot")
        assert (site.evictions(), phases(site), records(site)) == ([], [], [])


def test_a_new_leader_finds_the_replacement_of_the_last_ones_move():
    with with_a_hot_node() as site:
        first_eviction(site)
        site.fail_over()
        (move,) = site.cluster[Moves]
        assert (move.uid, move.destination, move.phase) == ("web-p0", "a-2", Phase.SETTLING)


def test_a_new_leader_awaits_a_replacement_that_is_not_bound_yet():
    with with_a_hot_node() as site:
        site.wait(5)
        site.hosts[0].scheduler.kill()
        first_eviction(site)
        site.fail_over()
        assert phases(site) == [Phase.REPLACING]
        site.wait_for(lambda: phases(site) != [Phase.REPLACING])
        assert site.placed("web") == ["a-0", "a-1", "a-2"]


def event_with(record, namespace="default", name="old"):
    metadata = {"name": name, "namespace": namespace, "annotations": {RECORD: record}}
    return {"kind": "Event", "metadata": metadata, "reason": "Rebalanced"}


def test_the_record_that_0_2_0_wrote_still_opens_and_rests_its_workload():
    with with_a_hot_node(event_with(OLD_RECORD)) as site:
        site.wait(30)
        (move,) = site.cluster[Moves]
        assert (move.workload, move.uid) == (("default", "Deployment", "web"), "gone")
        assert (move.source, move.destination, move.load, move.at) == ("a-1", "a-2", (800, 2**20), EPOCH + 0.5)
        assert (move.bystanders, move.phase, site.evictions()) == (set(site.pods), Phase.REPLACING, [])


@pytest.mark.parametrize("event", [event_with("{"), event_with(OLD_RECORD, "other")], ids=["broken", "elsewhere"])
def test_a_record_that_is_broken_or_in_another_namespace_is_passed_over(event):
    with with_a_hot_node(event) as site:
        first_eviction(site)
        assert [move.uid for move in site.cluster[Moves]] == ["web-p0"]


def test_each_recorded_move_is_recalled_once():
    records = OLD_RECORD, OLD_RECORD, OLD_RECORD.replace('"gone"', '"also gone"')
    with with_a_hot_node(*(event_with(one, name=f"old-{index}") for index, one in enumerate(records))) as site:
        site.wait(ROUND)
        assert sorted(move.uid for move in site.cluster[Moves]) == ["also gone", "gone"]

"""What shadow mode says of a node that another scheduler has chosen."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.app.service import _harmless
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.registry import Config, new_cluster
from extender.tools.shadow.judgement import Judgement, judge
from extender.tools.shadow.ledger import Ledger
from extender.tools.shadow.observer import Observer
from tests.support.build import STAMP, node, owned_by, pod, pods, policy, pool, pvc, reading, unit
from tests.support.processes import extender_command, free_port
from tests.support.world import World

WEB = {"app": "web"}


def judged(world, one, name):
    return judge(world.cluster, world.record(one), world.cluster.nodes.row_of[name], world.now)


@pytest.mark.parametrize(
    ("name", "judgement"),
    [
        ("cool", ("agreed", "", "cool")),
        ("as-cool", ("agreed", "", "as-cool")),
        ("warm", ("allowed", "load", "cool")),
        ("hot", ("refused", "load", "cool")),
        ("full", ("refused", "ip", "cool")),
    ],
)
def test_a_node_is_agreed_allowed_or_refused(name, judgement):
    cores = {"cool": 1, "as-cool": 1, "warm": 4, "hot": 9, "full": 0}
    nodes = (node(one, ips=0 if one == "full" else None) for one in cores)
    world = World(*nodes, *(reading(*pair) for pair in cores.items()), load={"thresholds": {"cpu": 65}})
    result, rule, _, pick = judged(world, pod("p"), name)
    assert (result, rule, pick if pick == name else pick.removeprefix("as-")) == judgement


def test_a_later_unit_is_refused_only_if_the_pod_could_have_had_an_earlier_one():
    world = World(*pool("a", 1, cpu=2), *pool("b", 1), policy(unit("a"), unit("b")), pvc("disk", labels={}))
    assert judged(world, pod("p", WEB), "b-0")[:2] == ("refused", "policy")
    assert judged(world, pod("large", WEB, cpu=3), "b-0").result == "agreed"
    assert judged(world, pod("with-a-disk", WEB, pvcs=["disk"]), "b-0")[:2] == ("allowed", "uncompared")


@given(st.lists(st.sampled_from(["a-0", "a-1", "b-0"]), max_size=12))
def test_a_binding_is_judged_on_the_state_before_it_as_filter_would_and_nothing_is_changed(targets):
    world, heard = World(*pool("a", 2, ips=2), *pool("b", 1, ips=3), policy(unit("a", 3), unit("b"))), []

    def observe(pending, name, now):
        before = world.fingerprint()
        heard.append(judge(world.cluster, pending, world.cluster.nodes.row_of[name], now).result != "refused")
        assert world.fingerprint() == before

    world.cluster.about_to_bind.subscribe(observe)
    world.add(*(waiting := pods("p", len(targets), WEB)))
    expected = []
    for one, name in zip(waiting, targets, strict=True):
        expected.append(name in world.allowed(one))
        world.add(bound := pod(one["metadata"]["name"], WEB, on=name), bound)
    assert heard == expected


def test_the_summary_counts_by_rule_and_by_workload_the_gravest_first():
    ledger, record = Ledger(0), World().record
    ledger.count(record(pod("bare")), "a", Judgement("agreed", pick="a"))
    for one in pods("web", 2, meta=owned_by("StatefulSet", "web")):
        ledger.count(record(one), "a", Judgement("refused", "ip", "no IP", ""))
    summary = ledger.summary([])
    assert [(one.rule, one.pods, one.example) for one in summary.by_rule] == [
        ("ip", 2, "default/web-1 on a; ours: Pending"),
        ("", 1, "default/bare on a"),
    ]
    assert (summary.by_workload[0].workload, summary.by_workload[0].refused_by) == (
        "default/StatefulSet/web",
        {"ip": 2},
    )


def test_the_commands_say_what_is_wrong():
    assert "live cluster" in extender_command("serve", "--shadow", "--demo", check=False).stderr
    assert (
        "no summary from"
        in extender_command("shadow-summary", f"--url=http://127.0.0.1:{free_port()}", check=False).stderr
    )


def test_only_real_choices_on_a_known_state_are_counted_and_a_cron_job_is_one_workload():
    world, watch = World(node("a"), node("full", ips=0)), SimpleNamespace(is_listing=False)
    observer = Observer(world.cluster, None, watch)
    world.cluster.about_to_bind.subscribe(observer.judge)
    world.cluster.assigned.subscribe(observer.count)

    def bind(name, kind, on="a"):
        world.add(pod(name, meta=owned_by(kind, name)), pod(name, meta=owned_by(kind, name), on=on))

    bind("agent", "DaemonSet")
    bind("stuck", "DaemonSet", on="full")
    bind("report-29000001", "Job")
    bind("report-29000002", "Job")
    watch.is_listing = True
    bind("missed", "StatefulSet")
    summary = observer.summary()
    counts = {one.workload: one.pods for one in summary.by_workload}
    assert counts == {"default/DaemonSet/stuck": 1, "default/Job/report-*": 2}
    assert any("1 bindings were not judged" in note for note in summary.notes)


@pytest.mark.parametrize(
    ("scheduler", "has_unit_id", "refused"),
    [("default-scheduler", False, 1), ("default-scheduler", True, 0), ("scheduler-extender-sampled", False, 0)],
)
def test_a_binding_of_a_live_extender_that_overtakes_another_is_not_refused(scheduler, has_unit_id, refused):
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a", "30%"), unit("b")))
    observer = Observer(world.cluster, None, SimpleNamespace(is_listing=False))
    world.cluster.about_to_bind.subscribe(observer.judge)
    world.cluster.assigned.subscribe(observer.count)
    world.add(*pods("p", 10, WEB, schedulerName=scheduler))
    marks = {"annotations": {STAMP: world.cluster.policies.valid["default/web"].unit_ids[1]}} if has_unit_id else {}
    world.add(pod("p-9", WEB, on="b-0", meta=marks, schedulerName=scheduler))
    summary = observer.summary()
    assert summary.total.refused == refused
    assert any("a live extender made them" in note for note in summary.notes) == (not refused)


def test_it_sees_an_autoscaler_as_the_service_does():
    autoscalers = new_cluster(_harmless(Config()))[Autoscalers]
    autoscalers.assume([])
    assert autoscalers.are_ruled_out

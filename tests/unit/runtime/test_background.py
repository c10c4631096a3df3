"""Tasks, the write queue and leadership, on a virtual clock."""

import pytest

from extender.kube.client import Write
from extender.kube.resources import PODS
from extender.runtime import metrics
from extender.runtime.leadership import Elector, Follower
from extender.runtime.tasks import keep_running
from extender.runtime.writes import WriteQueue
from tests.simulation.bare import bare_api, connect
from tests.simulation.clock import EPOCH
from tests.support.build import pod, stamp


@pytest.fixture
def api():
    with bare_api() as api:
        yield api


def test_a_failed_task_is_started_again_and_counted(api):
    starts = []

    async def job():
        starts.append(api.loop.now)
        assert len(starts) == 3

    connect(api)[0].watch_over(keep_running("shaky", job))
    api.loop.run_for(60)
    assert (len(starts), metrics.TASK_RESTARTS.labels("shaky")._value.get()) == (3, 2)


def test_the_queue_sends_the_latest_of_each_write_and_repeats_it_until_it_lands(api):
    (process, link), may_write = connect(api), [True]
    api.create("pods", pod("p"))
    queue = WriteQueue(link.client, 100, lambda: may_write[0])

    def label(value, name="p"):
        queue.add("test", name, Write("patch", PODS.at("default", name), {"metadata": {"labels": {"k": value}}}))

    link.faults.start("lost calls", 20, 1)
    process.watch_over(queue.run())
    label("first"), label("second"), label("nobody's", "gone")
    api.loop.run_for(60)
    may_write[0] = False
    label("not ours to write")
    api.loop.run_for(60)
    assert ([item["metadata"]["labels"] for *_, item in api.history["pods"]], len(queue)) == ([{}, {"k": "second"}], 0)


@pytest.mark.parametrize(("holder", "age", "leads"), [("me_1", 1, True), ("me_1", 13, False), ("me-too_1", 1, False)])
def test_a_follower_leads_only_on_a_fresh_renewal_by_its_own_host(api, holder, age, leads):
    api.create(
        "leases", {"metadata": {"name": "l"}, "spec": {"holderIdentity": holder, "renewTime": stamp(EPOCH - age)}}
    )
    process, link = connect(api)
    process.watch_over((follower := Follower(link.client, "default", "l", "me")).run())
    api.loop.run_for(0.5)
    assert bool(follower.term()) == leads


def test_two_electors_never_lead_at_once_and_each_return_is_a_new_term(api):
    processes, electors, terms = [], [], []
    for name in "ab":
        process, link = connect(api)
        processes.append(process), electors.append(Elector(link.client, "default", "l", name))
        process.watch_over(electors[-1].run())
    for step in range(1200):
        api.loop.run_for(0.1)
        leading = [(process, term) for process, one in zip(processes, electors, strict=True) if (term := one.term())]
        assert len(leading) <= 1
        if step % 300 == 299:
            leading[0][0].paused_until = api.loop.now + 20
            terms.append(leading[0][1])
    assert len(set(terms)) == 4


def test_namespaces_take_turns_in_the_queue(api):
    (process, link), names = connect(api), [*(f"busy/p{n}" for n in range(300)), "quiet/q"]
    queue = WriteQueue(link.client, 10, lambda: True)
    for name in names:
        api.create("pods", pod(name.partition("/")[2]))
        queue.add("test", name, Write("patch", PODS.at(*name.split("/")), {"metadata": {"labels": {"k": "v"}}}))
    process.watch_over(queue.run())
    api.loop.run_for(0.5)
    assert (api.objects["pods"]["q"]["metadata"]["labels"], len(queue) > 250) == ({"k": "v"}, True)

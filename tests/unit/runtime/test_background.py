"""Tasks, the write queue, retries and leadership, on a virtual clock."""

from random import Random
from unittest.mock import patch

import pytest

from extender.features.feature import Runtime
from extender.features.ips.stuck_pods import StuckPods
from extender.kube.client import Write
from extender.kube.resources import PODS
from extender.moves.mover import Mover
from extender.moves.recent import Moves
from extender.runtime import metrics
from extender.runtime.events import Events
from extender.runtime.leadership import Elector, Follower
from extender.runtime.tasks import keep_running
from extender.runtime.writes import WriteQueue
from extender.server.retry import Retries
from tests.simulation.api import Api, Faults, Link
from tests.simulation.clock import EPOCH, Loop, Process
from tests.support.build import owned_by, pod, policy, pool, stamp, unit
from tests.support.cni import failure
from tests.support.world import World

OURS = "default-scheduler"


@pytest.fixture
def api():
    with Loop().running() as loop:
        api = Api(loop)
        api.processes = []
        yield api
        for process in api.processes:
            process.kill()
        loop.run_for(60)


def connect(api):
    api.processes.append(process := Process(api.loop))
    return process, Link(api, process, Faults(api.loop, Random(1)))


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


def test_pods_at_one_cap_cost_one_evaluation_a_round_and_only_those_that_fit_are_woken(api):
    waiting = [pod(f"db-{n}", {"app": "web", "name": f"db-{n}"}, pvcs=[f"data-db-{n}"]) for n in range(200)]
    world, (process, link) = World(*pool("a", 3), policy(unit("a", 0)), *waiting), connect(api)
    for one in waiting:
        api.create("pods", one)
        assert world.filter(one) == []
    queue = WriteQueue(link.client, 100, lambda: True)
    process.watch_over(queue.run()), process.watch_over(Retries(world.placer, queue).run())
    with patch.object(world.placer, "view_of", wraps=world.placer.context_of) as consider:
        api.loop.run_for(5.1)
    assert consider.call_count == 10
    world.add(policy(unit("a", 2)))
    api.loop.run_for(2)
    woken = [item["metadata"]["name"] for _, kind, item in api.history["pods"] if kind == "MODIFIED"]
    assert sorted(woken) == ["db-0", "db-1"]


def test_namespaces_take_turns_in_the_queue(api):
    (process, link), names = connect(api), [*(f"busy/p{n}" for n in range(300)), "quiet/q"]
    queue = WriteQueue(link.client, 10, lambda: True)
    for name in names:
        api.create("pods", pod(name.partition("/")[2]))
        queue.add("test", name, Write("patch", PODS.at(*name.split("/")), {"metadata": {"labels": {"k": "v"}}}))
    process.watch_over(queue.run())
    api.loop.run_for(0.5)
    assert (api.objects["pods"]["q"]["metadata"]["labels"], len(queue) > 250) == ({"k": "v"}, True)


def test_pods_that_kube_scheduler_keeps_refusing_hold_up_no_other_namespaces_retry(api):
    def waiting(name, namespace, age):
        return pod(name, {"app": name}, meta={"namespace": namespace, "creationTimestamp": stamp(EPOCH - age)})

    everyone = [*(waiting(f"p{n}", "busy", 100) for n in range(100)), waiting("q", "quiet", 1)]
    world, (process, link) = World(*pool("a", 1, ips=0), *everyone), connect(api)
    for one in everyone:
        api.create("pods", one)
        assert world.filter(one) == []
    world.add(*pool("a", 1, ips=50))
    queue = WriteQueue(link.client, 100, lambda: True)
    process.watch_over(queue.run()), process.watch_over(Retries(world.placer, queue).run())
    api.loop.run_for(0.9)
    assert "annotations" in api.objects["pods"]["q"]["metadata"]


class Rescuer:
    """A leader, and a workload whose pod gets no IP wherever it goes."""

    def __init__(self, api, answer):
        self.api, self.world, self.evictions = api, World(*pool("a", 9)), []
        self.process, link = connect(api)
        serve = type(api).answer

        def answering(method, steps, body):
            if steps[2:] != ["eviction"]:
                return serve(api, method, steps, body)
            self.evictions.append(steps[1])
            return answer, {}

        api.answer, queue = answering, WriteQueue(link.client, 100, lambda: True)
        self.process.watch_over(queue.run())
        cluster, events = self.world.cluster, Events(queue)
        runtime = Runtime(link.client, queue, events, Mover(cluster, link.client, queue, events), {OURS})
        self.process.watch_over(StuckPods(cluster, runtime).run())

    def gets_stuck(self, index):
        world, name = self.world, f"web-{index}"
        world.now = EPOCH + self.api.loop.now
        world.add(self.api.create("pods", pod(name, on=f"a-{index}", meta=owned_by("ReplicaSet", "web"))))
        world.add(failure(name, world.now) | {"firstTimestamp": stamp(world.now - 40)})
        world.wait(0)
        self.api.loop.run_for(5)
        return name


@pytest.mark.parametrize(("answer", "counts_as_leaving"), [(201, True), (504, False)])
def test_a_pod_that_an_unclear_eviction_has_left_in_place_does_not_count_as_leaving(api, answer, counts_as_leaving):
    leader = Rescuer(api, answer)
    leader.gets_stuck(0)
    assert (leader.evictions, any(leader.world.cluster[Moves].recent.values())) == (["web-0"], counts_as_leaving)


def test_a_new_leader_knows_which_workloads_were_rescued_in_vain(api):
    evictions = []
    for index in range(4):
        leader = Rescuer(api, 201)
        api.delete("pods", leader.gets_stuck(index))
        leader.process.kill()
        evictions += leader.evictions
    assert evictions == ["web-0", "web-1"]

"""Filter, prioritize, bind and preempt give one answer, whatever has happened to the cluster."""

from random import Random

import pytest

from extender.scheduling.placer import NoRoom
from tests.support import build
from tests.support.build import node, owned_by, pod, policy, reading, stamp, unit
from tests.support.world import World

pytestmark = pytest.mark.slow

WAITS = "LackResourceOrExceedMax", "ExceedMax", "TimeoutOrExceedMax", "LackResourceAndNoTerminating"
COOLDOWN = 30


class Story:
    """A Deployment under a policy, among nodes that come and go. One seed tells one story."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        units = [unit(name, random.choice([None, 1, 2, 3])) for name in random.sample("abc", random.randint(0, 3))]
        waits = {"policy": random.choice(WAITS), "timeout": "20s"}
        self.world = World(
            build.pvc("data"),
            *([policy(*units, whenTryNextUnits=waits)] if units else []),
            shortlist=random.choice([0, 1, 3]),
            ip={"cooldown": f"{random.choice([0, COOLDOWN])}s"},
            load={"thresholds": {"cpu": random.choice([0, 70])}, "strategy": random.choice(["spread", "pack"])},
        )
        self.needs_cache = random.random() < 0.2
        self.revision, self.made, self.bound, self.offered = 1, 0, {}, []
        for _ in range(random.randint(1, 6)):
            self.add_node()

    def add_node(self):
        random, name = self.random, f"n{self.random.randrange(9)}"
        labels = {"pool": random.choice("abc")} | (build.cached("data") if random.random() < 0.6 else {})
        self.world.add(node(name, labels, zone=random.choice("xy"), ips=random.choice([None, 1, 2, 3])))
        self.world.add(reading(name, random.choice([1, 9.5]), at=self.world.now))

    def new_pod(self):
        self.made += 1
        labels = {"app": "web", "pod-template-hash": f"v{self.revision}"}
        labels |= {"fluid.io/dataset.data.sched": "required"} if self.needs_cache else {}
        created = stamp(self.world.now - self.random.choice([0, 10, 30]))
        meta = owned_by("ReplicaSet", f"web-v{self.revision}") | {"creationTimestamp": created}
        return pod(f"p{self.made}", labels, meta=meta, pvcs=["data"] * self.needs_cache)

    def offer(self):
        names = self.world.cluster.nodes.existing()
        return self.random.sample(names, self.random.randint(len(names) // 2, len(names)))

    def step(self):
        random, world = self.random, self.world
        action = random.choice(["place"] * 4 + ["offer", "roll", "wait", "end", "delete", "join", "lose"])
        if action == "place" and (passing := world.filter(one := self.new_pod(), self.offer())):
            world.bind(one, random.choice(passing))
            self.bound[one["metadata"]["name"]] = record = world.cluster.pods[f"default/{one['metadata']['name']}"]
            record.ready = True
        elif action == "offer":
            world.filter(self.new_pod(), self.offer())
        elif action == "roll":
            self.revision += 1
        elif action == "wait":
            world.wait(random.choice([1, 10, 40]))
        elif action == "end" and self.bound:
            world.terminate(random.choice(list(self.bound)))
        elif action == "delete" and self.bound:
            world.delete(self.bound.pop(random.choice(list(self.bound))).name)
        elif action == "join":
            self.add_node()
        elif action == "lose":
            world.cluster.remove_node(f"n{random.randrange(9)}", world.now)


def stories(seed):
    story = Story(seed)
    for _ in range(25):
        story.step()
        yield story, story.world, story.new_pod(), story.offer()


@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in range(0, 160, 40)], ids=str)
def test_prioritize_and_bind_agree_with_filter(seeds):
    for seed in seeds:
        for story, world, one, offer in stories(seed):
            allowed, before = world.allowed(one, offer), world.fingerprint()
            scores = world.scores(one, offer)
            assert world.fingerprint() == before, f"seed {seed}: a question changed the state"
            assert all(score == 0 for name, score in scores.items() if name not in allowed), seed
            if passing := world.filter(one, offer):
                promised = world.cluster.reservations.open[world.record(one).uid].unit
                assert scores[passing[0]] == world.scores(one, passing)[passing[0]] == 10, seed
                reservation = world.placer.reserve(world.record(one), story.random.choice(passing), world.now)
                assert reservation.unit == promised, seed
            world.delete(one["metadata"]["name"])


def test_bind_refuses_what_filter_would_refuse_for_that_node_alone():
    for seed in range(100):
        for _, world, one, offer in stories(seed):
            for uid in list(
                world.cluster.reservations.open
            ):  # bind does not wait on reservations that may go elsewhere
                world.cluster.reservations.release(uid)
            for name in offer:
                passes = bool(world.allowed(one, [name]))
                try:
                    world.placer.reserve(world.record(one), name, world.now)
                except NoRoom:
                    assert not passes, seed
                else:
                    assert passes, seed
                world.delete(one["metadata"]["name"])


def test_preempt_keeps_a_node_exactly_when_filter_takes_it_once_the_victims_are_gone():
    outcomes = set()
    for seed in range(400):
        *_, (story, world, one, offer) = stories(seed)
        for uid in list(world.cluster.reservations.open):
            world.cluster.reservations.release(uid)
        world.wait(COOLDOWN)
        for name in offer[:1]:
            there = [key for key, record in story.bound.items() if record.node == name]
            victims, before = story.random.sample(there, story.random.randint(0, len(there))), world.fingerprint()
            is_kept = bool(world.preempt(one, {name: victims}))
            assert bool(world.cluster.reservations.release(world.record(one).uid)) == is_kept, seed
            assert world.fingerprint() == before, f"seed {seed}: a question changed the state"
            for victim in victims:
                world.delete(victim)
            world.wait(COOLDOWN)
            assert is_kept == bool(world.allowed(one, [name])), seed
            outcomes.add((is_kept, bool(victims)))
    assert len(outcomes) == 4

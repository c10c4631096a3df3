"""The shadow summary, through restarts and a ConfigMap that misbehaves."""

import asyncio
import gzip
import random
from base64 import b64decode
from functools import cache

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.base.problems import Problems
from extender.kube.client import ApiError
from extender.tools.shadow import ledger as ledger_module
from extender.tools.shadow.judgement import Judgement
from extender.tools.shadow.ledger import Ledger
from extender.tools.shadow.store import DAMAGED_KEY, KEY, MOST_BYTES, Store, packed, unpacked
from tests.support.build import owned_by, pod
from tests.support.world import World

REFUSED = Judgement("refused", "ip", "no IP", "b")


class ConfigMap:
    def __init__(self):
        self.data, self.version, self.fault = {}, 1, None

    async def get(self, _, kind):
        if self.fault == "unreadable":
            raise ApiError(403, "forbidden")
        found = {"metadata": {"resourceVersion": str(self.version)}, "binaryData": self.data}
        await asyncio.sleep(0)
        return msgspec.json.decode(msgspec.json.encode(found), type=kind)

    async def send(self, _verb, _address, patch):
        if self.fault == "unwritable":
            raise ApiError(403, "forbidden")
        if patch["metadata"]["resourceVersion"] != str(self.version):
            raise ApiError(409, "conflict")
        self.data = self.data | {key: b64decode(value) for key, value in patch["binaryData"].items()}
        self.version += 1
        if self.fault == "lost answer":
            raise ApiError(0, "timeout")


@cache
def replica():
    return World().record(pod("p", meta=owned_by("StatefulSet", "web")))


class Shadow:
    def __init__(self, config_map, now=100):
        self.ledger, self.problems = Ledger(now), Problems()
        self.store = Store(config_map, "ns", "summary", self.ledger, self.problems)

    def sees(self, *numbers):
        for number in numbers:
            one = msgspec.structs.replace(replica(), uid=str(number))
            self.ledger.count(one, "a", REFUSED)
            self.ledger.count_outcome(one.uid, "default/StatefulSet/web", REFUSED, "got_no_ip")
            self.ledger.count_eviction(one)
        return self

    def saves(self):
        asyncio.run(self.store.save())
        return self

    def count(self):
        """On which every line must agree."""
        summary = self.ledger.summary([])
        counts = {summary.total.pods, summary.total.got_no_ip, summary.would_evict}
        counts |= {n for one in summary.by_workload for n in (one.refused, one.got_no_ip, one.refused_by["ip"])}
        (count,) = counts
        return count


STEPS = st.tuples(
    st.sampled_from([(0,), (1,), (0, 1)]),
    st.sampled_from([(), (0,), (1,), (0, 1)]),
    st.sampled_from([None, None, "unreadable", "unwritable", "lost answer"]),
)


@given(st.lists(STEPS, max_size=10))
def test_each_binding_counts_once_whoever_sees_it_and_whatever_fails(steps):
    async def save(who):
        await asyncio.gather(*(shadows[one].store.save() for one in who))

    config_map = ConfigMap()
    shadows = Shadow(config_map), Shadow(config_map, now=200)
    for number, (seen_by, saved_by, config_map.fault) in enumerate(steps):
        for one in seen_by:
            shadows[one].sees(number)
        asyncio.run(save(saved_by))
    config_map.fault = None
    asyncio.run(save((0, 1)))
    assert Shadow(config_map, now=300).saves().count() == len(steps)
    assert not shadows[0].problems


def test_a_restart_keeps_the_start_and_writes_only_news():
    config_map = ConfigMap()
    Shadow(config_map, now=60).sees(1).saves()
    later = Shadow(config_map, now=900).saves().sees(1).saves()
    assert (later.ledger.summary([]).since, later.count(), config_map.version) == ("1970-01-01T00:01:00Z", 1, 2)


@pytest.mark.parametrize("fault", ["unreadable", "unwritable", "lost answer"])
def test_a_long_fault_is_reported_and_loses_nothing(monkeypatch, fault):
    monkeypatch.setattr(ledger_module, "_MOST_KEYS", 6)
    config_map = ConfigMap()
    Shadow(config_map).sees("old").saves()
    config_map.fault, shadow = fault, Shadow(config_map)
    for number in range(20):
        shadow.sees(number).saves()
    assert "the summary is not saved" in shadow.problems["ConfigMap", "ns/summary"]
    config_map.fault = None
    assert (shadow.saves().count(), Shadow(config_map).saves().count(), shadow.problems) == (21, 21, {})


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"junk", lambda was: was[:-9], lambda _: gzip.compress(b"{}"), lambda _: gzip.compress(b" " * 2**25)],
    ids=["junk", "cut short", "another shape", "a bomb"],
)
def test_damage_is_put_aside_and_mended_from_memory(damage):
    config_map = ConfigMap()
    shadow = Shadow(config_map).sees(1, 2).saves()
    config_map.data[KEY] = damaged = damage(config_map.data[KEY])
    assert shadow.saves().problems
    assert (Shadow(config_map).saves().count(), config_map.data[DAMAGED_KEY]) == (2, damaged)


@given(st.binary(max_size=60), st.booleans())
def test_any_other_content_is_a_value_error(content, is_compressed):
    with pytest.raises(ValueError):
        unpacked(gzip.compress(content) if is_compressed else content)


def test_the_size_is_bounded_and_the_totals_stay():
    ledger, noise = Ledger(0), random.Random(1)
    for number in range(12_000):
        workload = replica().workload._replace(name=noise.randbytes(125).hex())
        ledger.count(one := msgspec.structs.replace(replica(), uid=str(number), workload=workload), "a", REFUSED)
        ledger.count_eviction(one)
    content = packed(ledger.to_save())
    workloads = unpacked(content).by_workload
    assert len(content) <= MOST_BYTES and len(workloads) > 1000
    assert sum(one.refused for one in workloads) == sum(one.would_evict for one in workloads) == 12_000

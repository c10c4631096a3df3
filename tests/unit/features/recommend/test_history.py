"""From readings to targets."""

import asyncio
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.recommend.history import DAY, History
from extender.features.recommend.past import pod_names, read_past
from extender.features.recommend.recommendation import Profiled
from extender.runtime.prometheus import Series
from extender.state import Workload
from tests.support.processes import ROOT

MIB, HOUR, WEB = 2**20, 3600, Workload("shop", "Deployment", "web")


def lived(history, hours, cpu, memory=100 * MIB):
    for _ in range(hours):
        history.record(history.at + HOUR, HOUR, np.array(cpu), memory)
    return history


def test_cpu_goes_by_a_percentile_and_memory_by_the_peak():
    history = lived(History(), 24, np.linspace(10, 1000, 100))
    lived(history, 1, [500], 1000 * MIB)
    assert history.target() == (pytest.approx(1.115 * 950, rel=0.02), 1200 * MIB)
    assert lived(History(), 24, [0], 0).target() == (10, 32 * MIB)


def test_a_weekend_keeps_the_weekdays_target_and_an_old_peak_lapses():
    history = lived(History(), 24, [1000], 900 * MIB)
    assert lived(history, 48, [100]).target()[0] > 1000
    assert lived(history, 24 * 4, [100]).target() == (500, 1080 * MIB)
    assert lived(history, 72, [100]).target() == (pytest.approx(111, rel=0.05), 120 * MIB)


def test_a_nightly_batch_and_a_leader_count_and_a_start_up_does_not():
    assert lived(lived(History(), 1, [4000]), 23, [20]).target()[0] > 1500
    assert lived(History(), 24, [30] * 20 + [3000]).target()[0] == 1500
    (history := History()).record(60, 60, np.array([4000]), MIB)
    assert lived(history, 24, [100]).target()[0] < 120


def test_a_rest_at_zero_replicas_forgets_nothing():
    history = lived(History(), 24, [1000], 900 * MIB)
    before = history.target()
    history.record(history.at + 30 * DAY, 60, np.array([1]), MIB)
    assert history.target() == before


def test_an_oom_kill_raises_memory_above_the_limit_once_and_for_eight_days():
    history = lived(History(), 24, [100])
    for later in range(50):
        history.record_oom(history.at + later, 50 * MIB, 1000 * MIB)
    assert history.target()[1] == 1200 * MIB
    assert lived(history, 24 * 8 + 1, [100]).target()[1] == 120 * MIB
    history.record_oom(history.at, 500 * MIB, 16_000 * MIB)
    assert history.target()[1] == 600 * MIB


@given(st.lists(st.tuples(st.floats(0, 1e7), st.floats(0, 2**45), st.floats(1, DAY)), min_size=1, max_size=40))
def test_a_checkpoint_is_small_and_gives_the_same_target(readings):
    profiled, restored = Profiled(WEB), Profiled(WEB)
    for cpu, memory, seconds in readings:
        history = profiled.history_of("main")
        history.record(history.at + seconds, seconds, np.array([cpu]), memory)
    restored.restore(checkpoint := profiled.checkpoint())
    assert len(checkpoint) < 1200
    assert restored.histories["main"].target() == pytest.approx(history.target(), rel=0.06)


def test_a_stored_history_opens():
    (found := Profiled(WEB)).restore((ROOT / "tests/fixtures/0.3.0/history.json").read_text())
    (container,) = found.recommendation(DAY, ()).containers
    assert (container.container_name, container.target) == ("main", {"cpu": "533m", "memory": "600Mi"})


def test_too_little_history_is_said_and_gives_no_target():
    profiled = Profiled(WEB)
    lived(profiled.history_of("main"), 24, [100])
    profiled.history_of("proxy").record(DAY, 3 * HOUR, np.array([5]), MIB)
    found = profiled.recommendation(DAY, {("", "cpu")})
    assert [(one.container_name, one.scaled_on) for one in found.containers] == [("main", ("cpu",))]
    assert [(one.type, one.status) for one in found.status.conditions] == [
        ("RecommendationProvided", "False"),
        ("ScaledByHPA", "True"),
    ]
    assert found.status.conditions[0].message == "Too little history for proxy: 3h of the 24h needed"


def test_a_workload_keeps_a_bounded_number_of_containers():
    profiled = Profiled(WEB)
    for number in range(100):
        profiled.history_of(f"c{number}").record(number + 1, 1, np.array([1]), 1)
    assert len(profiled.histories) == 32


@given(st.integers(1, 80), st.integers(6, 10))
def test_the_pods_of_any_revision_are_found_by_name_and_no_neighbours(length, digits):
    name = ("a.b" * 30)[:length]
    pattern = pod_names(Workload("shop", "Deployment", name))
    assert re.fullmatch(pattern, f"{name}-{'5d9c7bb4f6'[:digits]}-"[:58] + "x2x4k")
    others = f"{name}-api-5d9c7bb4f6-", f"{name}-", f"{name}-canary-", f"{name}-29451230-", f"a{name}-5d9c7bb4f6-"
    assert length > 50 or not any(re.fullmatch(pattern, other[:58] + "x2x4k") for other in others)


def test_prometheus_fills_a_gap_and_takes_nothing_away():
    class Prometheus:
        async def over(self, start, end, step, _query):
            return [Series({"container": "main"}, values=[(at, 1) for at in range(int(start), int(end) + 1, step)])]

    history = lived((profiled := Profiled(WEB)).history_of("main"), 100, [100], 4000 * MIB)
    asyncio.run(read_past(Prometheus(), profiled, 1, history.at + 2 * HOUR))
    assert (history.seconds, history.target()[1]) == (102 * HOUR, 4800 * MIB)

"""A few of the stories that `make simulate-faults` tells by the thousand."""

import pytest

from extender.kube.pods import pod_binding
from extender.scheduling.preemption import Preemption
from extender.server import binder, leader_term
from extender.server.retry import Retries
from tests.simulation.story import tell

# Where the search for a story that needs each safeguard starts, to save time.
TELLING_SEEDS = {"takeover": 75, "precondition": 57, "retries": 10, "patience": 61}


@pytest.mark.parametrize(
    "seeds", [range(30), range(30, 60), [63, 295, 546, 1230, 2461, 3596, 4295, 5891, 6539, 9197, 9847]], ids=str
)
def test_the_invariants_hold(seeds):
    assert all(tell(seed).checker.counts["bindings"] for seed in seeds)


def test_one_seed_tells_one_story():
    assert tell(7).api.history == tell(7).api.history


async def nothing(*_):
    return ""


async def at_once(_client, _cluster, _sources, begin):
    begin()


@pytest.mark.parametrize(
    ("safeguard", "stand_in", "complaint"),
    [
        ((leader_term, "take_over"), at_once, r"pods on n|\d in [abc]"),
        ((binder, "pod_binding"), lambda pod, _, *rest: pod_binding(pod, "", *rest), r"pods on n|\d in [abc]"),
        ((Retries, "run"), nothing, "Pending beside room"),
        ((Preemption, "_awaits_room"), lambda *_, **__: False, "killed on"),
    ],
    ids=TELLING_SEEDS,
)
def test_the_checker_notices_a_missing_safeguard(request, monkeypatch, safeguard, stand_in, complaint):
    monkeypatch.setattr(*safeguard, stand_in)
    with pytest.raises(AssertionError, match=rf"seed \d+, .*({complaint})"):
        for seed in range(TELLING_SEEDS[request.node.callspec.id], 1000):
            tell(seed)

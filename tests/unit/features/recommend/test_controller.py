"""The controller on the virtual clock."""

from contextlib import contextmanager

from tests.simulation.live import live
from tests.support.build import hpa, pool, profile, recommendation

QUICK = {"interval": "10s", "minHistory": "5m"}


@contextmanager
def profiling(*manifests):
    with live(*pool("a", 2), profile(), *manifests, recommend=QUICK) as site:
        site.deploy("web", 2, on=["a-0", "a-1"])
        yield site


def stored(site):
    return list(site.api.objects["recommendations"].values())


def containers(site):
    return [each for one in stored(site) for each in one["status"]["recommendResources"]["containerRecommendations"]]


def writes(site):
    return sum(call.plural == "recommendations" and call.method != "GET" for call, _ in site.api.answered)


def test_history_outlasts_a_failover_and_costs_few_writes():
    with profiling(hpa("web")) as site:
        site.wait(240)
        assert (len(stored(site)), containers(site)) == (1, [])
        site.fail_over()
        site.wait_for(lambda: containers(site), 150)
        (container,) = containers(site)
        assert 850 < int(container["target"]["cpu"].removesuffix("m")) < 940 and container["scaledOn"] == ["cpu"]
        assert writes(site) <= 5


def test_a_recommendation_outlasts_its_pods_and_goes_with_the_profile():
    with profiling() as site:
        site.wait_for(lambda: stored(site))
        site.scale("web", 0)
        site.wait(120)
        site.fail_over()
        assert len(stored(site)) == 1
        site.api.delete("recommendationprofiles", "profile")
        site.wait_for(lambda: not stored(site), 15)


def test_a_damaged_or_deleted_history_starts_afresh():
    with profiling() as site:
        site.wait_for(lambda: containers(site), 330)
        name = stored(site)[0]["metadata"]["name"]
        site.api.patch("recommendations", name, {"metadata": {"annotations": {"scheduler-extender/history": "{"}}})
        site.fail_over()
        site.wait_for(lambda: not containers(site), 15)
        site.api.delete("recommendations", name)
        site.wait_for(lambda: stored(site), 220)


def test_another_programs_recommendation_is_left_alone():
    with profiling(recommendation("web", "1", "1Gi")) as site:
        site.wait(60)
        assert writes(site) == 0

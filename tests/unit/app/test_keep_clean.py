"""What a leader takes back once a feature is switched off."""

from tests.simulation.control_plane import condition_of
from tests.simulation.live import live
from tests.support.build import policy, pool, unit


def marks(site):
    node = site.nodes["a-0"]
    found = {
        "stand-in": site.stand_ins(),
        "hidden pod": "AwaitingNode" in site.placed("web"),
        "taint": node["spec"]["taints"],
        "kept": "scheduler-extender/kept-by" in node["metadata"]["annotations"],
        "condition": condition_of(node, "SufficientIP"),
    }
    return [name for name, is_there in found.items() if is_there]


def test_a_leader_takes_back_the_marks_of_the_features_that_are_off_and_no_others():
    with live(*pool("a", 1, ips=1), policy(unit("a")), autoscaling={"enabled": True}, ip={"publish": True}) as site:
        site.may_exceed_its_rights = True  # without those of the last config, it names the command to run
        site.scale("web", 2)
        site.wait(10)
        assert marks(site) == ["stand-in", "hidden pod", "taint", "kept", "condition"]
        site.fail_over(autoscaling={"enabled": False})
        site.wait(5)
        assert marks(site) == ["condition"]
        site.fail_over(ip={"publish": False})
        assert marks(site) == []

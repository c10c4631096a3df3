"""Reservations that no watch event ends, in a live replica."""

import orjson

from extender.server.names import PADDING
from tests.simulation.live import live
from tests.support.build import node, pod


def offer_the_only_ip(site):
    """To a pod that kube-scheduler then forgets."""
    site.hosts[0].scheduler.kill()
    request = orjson.dumps({"Pod": site.api.create("pods", pod("p")), "NodeNames": ["n"]}) + PADDING
    site.wait(0.1)
    site.extender.watch_over(site.extender.replica.verbs.filter(request))
    site.wait(0.1)


def test_a_reservation_whose_pod_is_never_bound_expires():
    with live(node("n", ips=1), claims={"expiry": "5s"}) as site:
        offer_the_only_ip(site)
        site.wait(4)
        assert list(site.cluster.reservations.open) == ["p"]
        site.wait(2)
        assert not site.cluster.reservations.open


def test_a_reservation_is_kept_while_the_api_server_cannot_say_what_became_of_its_pod():
    with live(node("n", ips=1), claims={"expiry": "5s"}) as site:
        offer_the_only_ip(site)
        site.extender.link.faults.start("lost answers", 10, 1)
        site.wait(9)
        assert list(site.cluster.reservations.open) == ["p"]
        site.wait(4)
        assert not site.cluster.reservations.open


def test_a_reservation_outlasts_its_time_for_a_binding_that_the_watch_has_not_shown():
    with live(node("n", ips=1), claims={"expiry": "5s"}) as site:
        offer_the_only_ip(site)
        site.extender.link.faults.start("late pods", 1, 12)
        site.api.bind("p", "n")
        site.wait(11)
        assert [one.stage.name for one in site.cluster.reservations.open.values()] == ["BOUND"]
        site.wait(2)
        assert not site.cluster.reservations.open


def test_a_binding_in_doubt_is_voided_before_its_room_is_given_up():
    with live(node("n", ips=1)) as site:
        site.answer_with("binding", lambda _: site.hosts[0].scheduler.kill() or 504)
        site.add(pod("p"))
        site.wait(2)
        (binding,) = (call.body for call, _ in site.api.answered if call.subresource == "binding")
        assert binding["metadata"]["resourceVersion"] != site.pods["p"]["metadata"]["resourceVersion"]
        assert not site.cluster.reservations.open

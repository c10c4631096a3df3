"""Which stand-ins are asked for, what they carry, and when they move on."""

import json
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.autoscaling.autoscalers import Autoscalers, Running
from extender.features.autoscaling.scale_up.growth import growth_of
from extender.features.autoscaling.scale_up.planner import Planner
from extender.features.autoscaling.scale_up.stand_ins import StandIns
from extender.features.autoscaling.scale_up.template import manifest_of, record_of
from extender.features.autoscaling.scale_up.waiting import equivalence_group, is_waiting, stays_hidden
from extender.kube import objects
from extender.kube.convert import convert
from extender.scheduling import fit
from tests.support import build
from tests.support.build import REQUIRED, ZONE, is_in, node, pod, policy, pool, spread_over, stamp, unit
from tests.support.world import START, World

WEB, HOSTNAME = {"app": "web"}, "kubernetes.io/hostname"


def refused(name, labels=WEB, reason="Unschedulable", meta=None, says="", **spec):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "lastTransitionTime": stamp(START)}
    meta = {"creationTimestamp": stamp(START)} | (meta or {})
    return pod(name, labels, meta=meta, status={"conditions": [condition | {"message": says}]}, **{"cpu": 1} | spec)


def replicas(count, prefix="web", **options):
    return [refused(f"{prefix}-{index}", **options) for index in range(count)]


class Scene(World):
    def __init__(self, *manifests, autoscaling=None, **config):
        super().__init__(*manifests, autoscaling={"enabled": True, "namespace": "ours"} | (autoscaling or {}), **config)
        self.planner, self.volumes = Planner(self.cluster, self.now), {}

    def specs(self, can_hide=True, unmade=()):
        waiting = defaultdict(list)
        for one in self.cluster.pending.values():
            if is_waiting(self.cluster, one):
                waiting[equivalence_group(self.cluster, one)].append(one)
        volumes = dict.fromkeys(waiting, self.volumes)
        self.outcomes = list(self.planner.plan(waiting, volumes, can_hide, self.now, unmade))
        return [request.specs[one.name] for request, one in self.planner.stand_ins()]

    def asked(self, *labels, **options):
        selectors = (spec["nodeSelector"] for spec in self.specs(**options))
        return Counter("/".join(one.get(label, "") for label in labels or ["pool"]) for one in selectors)

    def names(self):
        return [one.name for _, one in self.planner.stand_ins()]

    def says(self, reason, names):
        self.planner.answers.times |= {f"{name}/{reason}": self.now for name in names}

    def publish(self, is_marked=True):
        for request, one in list(self.planner.stand_ins()):
            manifest = manifest_of(one, "ours", request.specs[one.name])
            manifest["metadata"]["creationTimestamp"] = stamp(one.since)
            self.add(manifest | {"status": refused("")["status"] if is_marked else {}})

    def fitted(self):
        """The nodes on which an autoscaler would find room for a stand-in."""
        records = (record_of(one, "ours", request.specs[one.name]) for request, one in self.planner.stand_ins())
        return {self.cluster.nodes.names[row] for one in records for row in fit.feasible_rows(self.cluster, one)}

    def hopeless(self):
        """By waiting pod, the numbers of the units that will not grow for it."""
        stamps, found = self.cluster.policies.valid["default/web"].unit_ids, self.cluster[Autoscalers].will_not_grow
        return {uid.partition("/")[2]: sorted(stamps.index(one) + 1 for one in units) for uid, units in found.items()}

    def after(self, seconds):
        self.wait(seconds)
        return self


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 5), st.none() | st.integers(0, 9)), min_size=1, max_size=3),
    st.lists(st.tuples(st.sampled_from("xy"), st.integers(1, 3), st.integers(1, 6)), max_size=3),
    st.booleans(),
)
def test_each_unit_is_asked_for_the_pods_that_filter_would_seat_in_it(caps, kinds, by_label):
    units = [
        unit(name, most, **{} if cores is None else {"maxResources": {"cpu": cores}})
        for name, (most, cores) in zip("abc", caps, strict=False)
    ]
    rule = policy(*units, matchLabelKeys=["team"] * by_label)
    waiting = [
        one
        for at, (team, cpu, count) in enumerate(kinds)
        for one in replicas(count, f"k{at}", labels=WEB | {"team": team}, cpu=cpu, meta=build.owned_by("Job", f"{at}"))
    ]
    roomy = World(*(one for name in "abc" for one in pool(name, 1, cpu=999)), rule)
    assert Scene(rule, *waiting).asked() == Counter(at[0] for at in roomy.place_all(waiting).elements() if at)


def test_a_stand_in_carries_what_a_node_needs_to_know_and_nothing_else():
    real = refused("p", nodeSelector={"disk": "ssd"}, tolerations=[{"key": "gpu", "operator": "Exists"}])
    real["spec"]["containers"][0] |= {"image": "hush", "command": ["hush"], "env": [{"name": "A", "value": "hush"}]}
    real["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 2}
    real["spec"] |= {"overhead": {"cpu": "250m"}, "serviceAccountName": "hush", "imagePullSecrets": [{"name": "hush"}]}
    (spec,) = Scene(policy(unit("a")), real).specs()
    assert "hush" not in json.dumps(spec)
    assert (spec["nodeSelector"], spec["tolerations"]) == ({"disk": "ssd", "pool": "a"}, real["spec"]["tolerations"])
    requests = {"cpu": "1250m", "memory": "1048576", "ephemeral-storage": "0", "nvidia.com/gpu": "2"}
    assert spec["containers"][0]["resources"] == {"requests": requests, "limits": requests}


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ZONE}]}}}, "required pod affinity"),
        ({"containers": [{"ports": [{"hostPort": 80}]}]}, "host ports"),
        ({"resourceClaims": [{}]}, "resource claims"),
        ({"topologySpreadConstraints": spread_over(ZONE, WEB) + spread_over("rack", WEB)}, "more than one"),
        ({"nodeSelector": {HOSTNAME: "x"}}, "tied to certain nodes"),
        ({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in(HOSTNAME, "x")]}}}}, "tied to"),
        ({"pvcs": ["missing"]}, "PVC missing"),
        ({"priority": -11}, "priority"),
        ({"nodeSelector": {"pool": "other"}}, "no unit that could grow"),
    ],
)
def test_a_pod_that_no_stand_in_can_express_gets_none_and_a_reason(spec, why):
    scene = Scene(policy(unit("a")), refused("p", **spec))
    assert scene.specs() == []
    assert why in scene.outcomes[0].shortfall


def test_only_our_tried_and_steered_pods_count():
    others = refused("plain", {}), refused("theirs", schedulerName="x"), refused("gated", reason="SchedulingGated")
    assert Scene(policy(unit("a")), pod("untried", WEB), *others).specs() == []


def test_units_that_the_pod_cannot_use_or_that_need_no_node_are_passed_over():
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("pool", "b"), is_in("pool", "c")]}}}
    scene = Scene(policy(unit("a"), {"resource": "eci"}, unit("c")), refused("p", affinity=affinity))
    assert scene.asked() == {"c": 1}
    assert scene.specs()[0]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [is_in("pool", "c")]


def test_the_zone_of_a_volume_and_of_a_required_cache_are_asked_for():
    reader = refused("p", {"fluid.io/dataset.data.sched": "required"}, pvcs=["data"])
    objects_ = node("cache", build.cached("data"), cpu=0, zone="z2"), build.pvc("data"), reader
    scene = Scene(*objects_, cache={"required": ["fluid.io/node", ZONE]})
    reach = {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [is_in("rack", "r1")]}}}}
    scene.volumes["data"] = convert(reach, objects.PersistentVolume)
    (term,) = scene.specs()[0]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert term["matchExpressions"] == is_in("rack", "r1")["matchExpressions"] + is_in(ZONE, "z2")["matchExpressions"]
    on_the_node = Scene(*objects_)
    on_the_node.volumes = scene.volumes
    assert (on_the_node.specs(), "no new node would have the cache" in on_the_node.outcomes[0].shortfall) == ([], True)


def test_stand_ins_keep_apart_from_each_other_and_from_the_real_replicas():
    (spec,) = Scene(policy(unit("a")), refused("p", affinity=build.keeps_apart(WEB))).specs()
    real, own = spec["affinity"]["podAntiAffinity"][REQUIRED]
    assert (real["namespaces"], real["labelSelector"]["matchLabels"]) == (["default"], WEB)
    assert list(own["labelSelector"]["matchLabels"]) == ["scheduler-extender/stand-in"]


def zoned(*manifests, count):
    full = [node(zone, {"pool": "a"}, cpu=0, zone=zone) for zone in ("z1", "z2", "z3")]
    return Scene(*full, *manifests, *replicas(count, topologySpreadConstraints=spread_over(ZONE, WEB)))


def test_a_zone_spread_fills_the_emptiest_zones_and_keeps_its_stand_ins_from_round_to_round():
    scene = zoned(policy(unit("a")), *build.pods("old", 3, WEB, on="z1"), count=7)
    assert scene.asked(ZONE) == {"z1": 1, "z2": 3, "z3": 3}
    names = scene.names()
    scene.after(1).specs()
    assert sorted(scene.names()) == sorted(names)


def test_pods_that_take_the_first_nodes_do_not_move_the_stand_ins_of_those_still_to_come():
    scene = zoned(policy(unit("a", 12), unit("b")), count=24)
    assert set(scene.asked("pool", ZONE).values()) == {4}
    arrived = {"a/z2": 0, "b/z1": 4, "b/z3": 8}
    for place, first in arrived.items():
        scene.add(node(place, {"pool": place[0]}, cpu=4, zone=place[2:]))
        for index in range(first, first + 4):
            waiting = scene.cluster.pending[f"default/web-{index}"]
            scene.planner.retire(scene.placer.reserve(waiting, place, scene.now))
            scene.add(pod(waiting.name, WEB, cpu=1, on=place))
    assert scene.asked("pool", ZONE) == {"a/z1": 4, "a/z3": 4, "b/z2": 4}


def test_a_zone_whose_first_node_is_still_to_come_keeps_its_stand_ins():
    """The pods' affinity admits only the unit's nodes, so such a zone is no domain of their spread yet."""
    in_unit = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("pool", "a")]}}}
    waiting = replicas(12, affinity=in_unit, topologySpreadConstraints=spread_over(ZONE, WEB))
    scene = Scene(*(node(zone, zone=zone) for zone in ("z1", "z2", "z3")), policy(unit("a")), *waiting)
    assert scene.asked(ZONE) == {"z1": 4, "z2": 4, "z3": 4}
    for zone, first in (("z1", 0), ("z2", 4)):
        scene.add(node(f"a-{zone}", {"pool": "a"}, cpu=4, zone=zone))
        for one in waiting[first : first + 4]:
            scene.planner.retire(scene.placer.reserve(scene.record(one), f"a-{zone}", scene.now))
            scene.add(pod(one["metadata"]["name"], WEB, cpu=1, on=f"a-{zone}"))
    assert scene.after(1).asked(ZONE) == {"z3": 4}


def test_a_zone_that_cannot_grow_falls_back_there_and_buys_nothing_elsewhere_that_the_spread_forbids():
    scene = zoned(policy(unit("a"), unit("b")), count=9)
    for expected in ({"a/z1": 3, "a/z2": 3, "b/z3": 3}, {"a/z1": 1, "a/z2": 1, "b/z3": 7}):
        scene.specs()
        scene.says(
            "NotTriggerScaleUp", [one.name for _, one in scene.planner.stand_ins() if one.note.target.domain == "z3"]
        )
        assert scene.after(10).asked("pool", ZONE) == expected


def test_with_no_zone_known_the_stand_ins_spread_among_themselves():
    (spec,) = Scene(policy(unit("a")), refused("p", topologySpreadConstraints=spread_over(ZONE, WEB))).specs()
    assert (ZONE in spec["nodeSelector"], spec["topologySpreadConstraints"][0]["topologyKey"]) == (False, ZONE)


def test_only_the_declined_move_on_and_only_after_the_grace():
    scene = Scene(policy(unit("spot"), unit("demand")), *replicas(5))
    assert scene.asked() == {"spot": 5}
    scene.says("NotTriggerScaleUp", scene.names()[:2])
    assert (scene.after(9).asked(), scene.after(1).asked()) == ({"spot": 5}, {"spot": 3, "demand": 2})
    scene.add(refused("late"))
    assert scene.asked() == {"spot": 3, "demand": 3}


def test_one_autoscalers_no_yields_to_the_others_yes():
    scene = Scene(policy(unit("spot"), unit("demand")), *replicas(3))
    scene.specs()
    scene.says("NotTriggerScaleUp", scene.names())
    scene.says("Nominated", scene.names()[:1])
    assert scene.after(60).asked() == {"spot": 3}


def test_silent_units_are_each_given_their_time_and_then_all_are_tried_again():
    scene = Scene(policy(unit("a"), unit("b"), unit("c")), refused("p"))
    asked = ["".join(scene.after(seconds).asked()) for seconds in (0, 599, 1, 599, 1, 600, 299, 2)]
    assert asked == ["a", "a", "b", "b", "c", "c", "c", "a"]


@pytest.mark.parametrize(
    ("waiting", "asked"),
    [
        ({"policy": "LackResourceOrExceedMax"}, "bb"),
        ({"policy": "ExceedMax"}, "aa"),
        ({"policy": "TimeoutOrExceedMax", "timeout": "1m"}, "ab"),
    ],
)
def test_stand_ins_move_on_only_as_the_policy_lets_their_pods(waiting, asked):
    scene = Scene(policy(unit("a", 5), unit("b"), whenTryNextUnits=waiting), refused("p"))
    scene.specs()
    scene.says("NotTriggerScaleUp", scene.names())
    assert "".join(["".join(scene.after(seconds).asked()) for seconds in (30, 31)]) == asked


def test_a_stand_in_that_fits_a_node_which_cannot_take_the_pod_is_given_up():
    scene = Scene(*pool("a", 1, ips=0), policy(unit("a")), refused("p"))
    assert [len(scene.after(seconds).specs()) for seconds in (0, 1, 25, 1)] == [1, 1, 1, 0]
    assert "could not take the pod" in scene.outcomes[0].shortfall


def test_a_node_that_misleads_a_few_stand_ins_neither_moves_the_rest_on_nor_stops_their_clock():
    scene = Scene(*pool("spot", 1, cpu=2, ips=0), policy(unit("spot"), unit("demand")), *replicas(40))
    asked = [scene.after(seconds).asked() for seconds in (0, 1, 300, 300)]
    assert asked == [{"spot": 40}] * 3 + [{"demand": 40}]


def test_stand_ins_shun_the_replicas_only_once_a_spread_over_hostnames_holds_pods_back():
    def shunning():
        return [REQUIRED in spec["affinity"]["podAntiAffinity"] for spec in scene.specs()]

    waiting = replicas(3, topologySpreadConstraints=spread_over(HOSTNAME, WEB))
    scene = Scene(node("full", {"pool": "a"}, cpu=0), policy(unit("a")), *waiting)
    assert shunning() == [False] * 3
    scene.add(node("new", {"pool": "a"}), pod("web-0", WEB, on="new"))
    assert shunning() == [True] * 2


def test_a_zone_that_the_spread_does_not_count_is_not_asked_for():
    nodes = [node(zone, {"pool": "a", "disk": disk}, cpu=0, zone=zone) for zone, disk in zip("xyz", "ssh", strict=True)]
    waiting = replicas(4, topologySpreadConstraints=spread_over(ZONE, WEB), nodeSelector={"disk": "s"})
    assert Scene(*nodes, policy(unit("a")), *waiting).asked(ZONE) == {"x": 2, "y": 2}


def test_each_workload_asks_for_its_own_share():
    jobs = (one for name in "xy" for one in replicas(10, name, meta=build.owned_by("Job", name)))
    assert Scene(policy(unit("a", "25%"), unit("b")), *jobs).asked() == {"a": 6, "b": 14}


def test_alike_jobs_are_one_kind():
    scene = Scene(policy(unit("a")), *(refused(f"j{n}", meta=build.owned_by("Job", f"j{n}")) for n in range(5)))
    assert (scene.asked(), len(scene.outcomes)) == ({"a": 5}, 1)


def test_nothing_is_asked_for_a_pod_that_is_about_to_be_placed():
    scene = Scene(*pool("b", 1), policy(unit("a"), unit("b")), refused("p"))
    assert (scene.specs(), scene.after(9).specs()) == ([], [])


def test_a_rollout_that_will_borrow_a_seat_asks_for_one_node_in_the_full_unit():
    def of(revision):
        return {
            "labels": WEB | {"pod-template-hash": revision},
            "meta": build.owned_by("ReplicaSet", f"web-{revision}"),
        }

    old = pod("old", on="a-0", cpu=10, **of("v1"))
    assert Scene(*pool("a", 1), policy(unit("a", 1)), old, *replicas(3, **of("v2"))).asked() == {"a": 1}


def test_a_binding_retires_a_stand_in_of_the_unit_that_the_pod_got_and_only_one():
    scene = Scene(policy(unit("a", 2), unit("b")), *(waiting := replicas(4)))
    assert scene.asked() == {"a": 2, "b": 2}
    scene.add(*pool("b", 1))
    reservation = scene.placer.reserve(scene.record(waiting[0]), "b-0", scene.now)
    assert scene.planner.retire(reservation).note.target.unit == reservation.unit.unit_id
    assert (scene.planner.retire(reservation), scene.asked()) == (None, {"a": 2, "b": 1})


def test_a_pod_whose_stand_in_went_with_its_claim_takes_no_second_one_at_its_binding():
    scene = Scene(policy(unit("a")), *(waiting := replicas(4)))
    scene.specs()
    scene.add(*pool("a", 1))
    scene.filter(waiting[0])
    assert scene.asked() == {"a": 3}
    assert scene.planner.retire(scene.placer.reserve(scene.record(waiting[0]), "a-0", scene.now)) is None


def test_a_pod_that_never_waited_retires_the_stand_in_whose_seat_it_takes():
    scene = Scene(policy(unit("a", 2), unit("b")), *replicas(3))
    assert scene.asked() == {"a": 2, "b": 1}
    scene.add(*pool("a", 1))
    reservation = scene.placer.reserve(scene.record(pod("newcomer", WEB, cpu=1)), "a-0", scene.now)
    assert (scene.planner.retire(reservation).note.target.unit, scene.planner.retire(reservation)) == (
        reservation.unit.unit_id,
        None,
    )


def test_the_limit_is_shared_between_namespaces():
    def tenant(name, count):
        meta = {"namespace": name}
        return policy(unit(name), meta=meta), *replicas(count, meta=meta)

    scene = Scene(*tenant("large", 50), *tenant("small", 2), *tenant("medium", 9), autoscaling={"maxStandIns": 12})
    assert scene.asked() == {"large": 5, "medium": 5, "small": 2}


def test_without_the_webhook_only_pods_that_seem_to_fit_get_a_stand_in():
    scene = Scene(*pool("outside", 1, cpu=3), policy(unit("a")), *replicas(10))
    assert scene.asked(can_hide=False) == {"a": 3}


def test_the_next_leader_carries_on_with_the_same_stand_ins_and_setbacks():
    scene = Scene(policy(unit("a"), unit("b"), unit("c")), *replicas(2))
    scene.specs()
    assert scene.after(600).asked() == {"b": 2}
    scene.publish()
    names, scene.planner = scene.names(), Planner(scene.cluster, scene.now)
    assert list(scene.planner.plan({next(iter(scene.planner.requests)): scene.outcomes[0].pods}, {}, True, scene.now))
    assert scene.names() == names
    (growth,) = growth_of(scene.cluster, (one for _, one in scene.cluster[StandIns]))
    assert f"was asked at {stamp(START + 600)} to grow for 2 pod(s)" in str(growth)
    assert f"by {stamp(START + 1200)}, unit 3 is next" in growth.next
    assert scene.after(600).asked() == {"c": 2}


@pytest.mark.parametrize(
    ("was", "has_stand_in", "age", "hides"),
    [
        ("", False, 0, True),
        ("SchedulerError", False, 99, True),
        ("AwaitingNode", False, 29, True),
        ("AwaitingNode", False, 31, False),
        ("AwaitingNode", True, 999, True),
        ("AwaitingNode", "that autoscalers cannot see", 31, False),
        ("Unschedulable", True, 0, False),
    ],
)
def test_the_webhook_hides_a_pod_that_has_a_stand_in_or_is_about_to(was, has_stand_in, age, hides):
    scene = Scene(policy(unit("a")), refused("p"))
    if has_stand_in:
        scene.specs()
        scene.publish(is_marked=has_stand_in is True)
    new, old, plain = map(scene.record, (refused("p"), refused("p", reason=was), refused("q", {})))
    assert stays_hidden(scene.cluster, new, old, START + age) == hides
    assert not stays_hidden(scene.cluster, plain, old, START + age)


@given(st.text() | st.sampled_from(["{}", "[]", '{"kind": 1}', "[" * 5000]))
def test_a_pod_with_a_broken_note_is_no_stand_in(note):
    meta = {"namespace": "ours", "annotations": {"scheduler-extender/stand-in": note}}
    assert list(Scene(pod("p", meta=meta, schedulerName="scheduler-extender-stand-in")).cluster[StandIns]) == []


def test_a_preemptor_that_has_lost_its_node_gets_a_stand_in_once_its_hold_has_ended():
    waiting = refused("p", priority=9)
    waiting["status"]["nominatedNodeName"] = "a-0"
    others = pod("taker", on="a-0", cpu=10, priority=99), pod("victim", on="outside-0", cpu=10)
    scene = Scene(*pool("a", 1), *pool("outside", 1), *others, policy(unit("a")), schedulerName="default-scheduler")
    scene.add(waiting)
    assert scene.asked() == {}
    assert scene.after(60).preempt(waiting, {"outside-0": ["victim"]}) == []
    assert scene.asked() == {"a": 1}


def test_karpenter_has_its_next_round_to_accept_and_the_events_that_it_drops_move_nothing_on():
    scene = Scene(policy(unit("spot"), unit("demand")), *replicas(30))
    scene.specs()
    scene.after(2).says("FailedScheduling", scene.names())
    assert scene.after(10).asked() == {"spot": 30}
    scene.says("Nominated", scene.names()[:10])
    assert [scene.after(seconds).asked() for seconds in (1, 60)] == [{"spot": 30}] * 2
    scene.says("FailedScheduling", scene.names()[-4:])  # those that its limit really leaves out
    assert [scene.after(seconds).asked() for seconds in (14, 1)] == [{"spot": 30}, {"spot": 26, "demand": 4}]


@pytest.mark.parametrize(("answer", "asked"), [("TriggeredScaleUp", "spot"), ("NotTriggerScaleUp", "demand")])
def test_one_autoscalers_no_waits_for_the_others_answer(answer, asked):
    scene = Scene(policy(unit("spot"), unit("demand")), refused("p"))
    scene.cluster[Autoscalers].assume([Running("Karpenter", ""), Running("Cluster Autoscaler", "")])
    scene.specs()
    scene.after(2).says("FailedScheduling", scene.names())
    assert scene.after(38).asked() == {"spot": 1}
    scene.says(answer, scene.names())
    assert [scene.after(seconds).asked() for seconds in (1, 60)] == [{asked: 1}] * 2


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_stand_in_that_no_autoscaler_has_ever_answered_stops_hiding_its_pod(is_answered):
    scene = Scene(policy(unit("a")), refused("p"))
    scene.specs()
    scene.says("TriggeredScaleUp", scene.names() * is_answered)
    (request,) = scene.planner.requests.values()
    assert [len(scene.after(seconds).specs()) and len(request.unheard) for seconds in (599, 1)] == [0, not is_answered]


def test_only_the_pods_whose_stand_ins_were_declined_stop_waiting_for_the_unit():
    waits = {"policy": "TimeoutOrExceedMax", "timeout": "1h"}
    scene = Scene(policy(unit("spot", resource="elastic"), unit("demand"), whenTryNextUnits=waits), *replicas(3))
    assert (scene.asked(), scene.hopeless()) == ({"spot": 3}, {})
    scene.says("NotTriggerScaleUp", scene.names()[:2])
    assert (scene.after(10).asked(), scene.hopeless()) == ({"spot": 1, "demand": 2}, {"web-1": [1], "web-2": [1]})
    scene.delete("web-2")
    scene.specs()
    assert scene.hopeless() == {"web-1": [1]}
    scene.after(600).specs()
    assert scene.hopeless() == {"web-0": [1, 2], "web-1": [1, 2]}
    assert (scene.after(600).asked(), scene.hopeless()) == ({"spot": 2}, {})


@pytest.mark.parametrize(
    ("spec", "config", "units"),
    [
        ({"nodeSelector": {"pool": "b"}}, {}, [1]),
        ({"resourceClaims": [{}]}, {}, [1, 2]),
        ({}, {"maxStandIns": 0}, [1, 2]),
    ],
)
def test_a_unit_that_cannot_be_asked_will_not_grow(spec, config, units):
    scene = Scene(policy(unit("a"), unit("b"), {"resource": "eci"}), refused("p", **spec), autoscaling=config)
    scene.specs()
    assert scene.hopeless() == {"p": units}


def test_no_unit_will_grow_for_a_pod_whose_stand_in_the_api_server_refuses():
    scene = Scene(policy(unit("a"), unit("b")), *replicas(2))
    scene.specs()
    scene.specs(unmade=scene.names()[1:])
    assert scene.hopeless() == {"web-1": [1, 2]}


@pytest.mark.parametrize(("cap", "spec"), [(0, {}), (None, {"resourceClaims": [{}]})])
def test_pods_that_can_have_no_stand_in_leave_their_share_of_the_limit_to_others(cap, spec):
    meta = {"namespace": "other"}
    theirs = policy(unit("b", cap), meta=meta), *replicas(50, meta=meta, **spec)
    scene = Scene(*theirs, policy(unit("a")), *replicas(50), autoscaling={"maxStandIns": 10})
    assert [scene.asked() for _ in range(3)][1:] == [{"a": 10}] * 2


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(4, 20))
def test_no_namespace_gets_fewer_stand_ins_than_an_even_share(counts, limit):
    metas = [{"namespace": f"n{at}"} for at in range(len(counts))]
    rules = [policy(unit(meta["namespace"]), meta=meta) for meta in metas]
    waiting = [one for meta, count in zip(metas, counts, strict=True) for one in replicas(count, meta=meta)]
    scene = Scene(*rules, *waiting, autoscaling={"maxStandIns": limit})
    for asked in (scene.asked(), scene.asked()):
        assert asked.total() <= limit
        assert all(asked[f"n{at}"] >= min(count, limit // len(counts)) for at, count in enumerate(counts))


@pytest.mark.parametrize(("wanted", "fitting"), [("spot", {"spot"}), ("on-demand", {"plain"})])
def test_a_stand_in_asks_for_a_capacity_type_in_the_labels_of_the_clusters_own_cloud(wanted, fitting):
    gke = {"cloud.google.com/gke-nodepool": "x"}
    scene = Scene(node("small", gke, cpu=0), policy({"capacityType": wanted}), refused("p"))
    (spec,) = scene.specs()
    assert "gke-spot" in json.dumps(spec) and "amazonaws" not in json.dumps(spec)
    scene.add(node("spot", gke | {"cloud.google.com/gke-spot": "true"}), node("plain", gke))
    assert scene.fitted() == fitting


def test_no_spot_node_is_asked_for_a_pod_that_demands_on_demand():
    demand = {"karpenter.sh/capacity-type": "on-demand"}
    assert Scene(policy({"capacityType": "spot"}), refused("p", nodeSelector=demand)).specs() == []

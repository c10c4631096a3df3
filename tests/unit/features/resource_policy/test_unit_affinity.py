"""Which pods get their units as node affinity, and which of them an edit of the policy strands."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.autoscaling.autoscalers import Autoscalers, Running
from extender.features.resource_policy.stranded import is_outdated, is_stranded
from extender.scheduling import fit
from extender.server.new_pods import patch_for
from extender.state.pods.pods import UNIT_AFFINITY
from tests.support.build import REQUIRED, ZONE, is_in, node, pod, policy, pool, spread_over, stamp, unit
from tests.support.world import START, World

WEB = {"app": "web"}
SPREAD = {"topologySpreadConstraints": spread_over(ZONE, WEB)}
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def admitted(world, manifest):
    manifest = copy.deepcopy(manifest)
    for change in json.loads(json.dumps(patch_for(world.cluster, "default", manifest))):
        _, part, key = change["path"].split("/")
        manifest[part][key] = change["value"]
    return manifest


def reach(world, manifest):
    nodes = world.cluster.nodes
    return nodes.named(nodes.present & ~fit.unselected(nodes, world.record(manifest).spec))


def pools(*manifests, **config):
    return World(*(node(name, {"pool": name}, zone=name) for name in "abc"), *manifests, **config)


@pytest.mark.parametrize(
    ("setting", "spec", "is_confined"),
    [
        (None, SPREAD, True),
        (None, {}, False),
        (None, {"topologySpreadConstraints": spread_over(ZONE, WEB, whenUnsatisfiable="ScheduleAnyway")}, False),
        (None, {"topologySpreadConstraints": spread_over(ZONE, WEB, nodeAffinityPolicy="Ignore")}, False),
        (None, SPREAD | {"schedulerName": "theirs"}, False),
        (True, {}, True),
        (False, SPREAD, False),
    ],
)
def test_by_default_only_a_hard_spread_of_ours_is_confined(setting, spec, is_confined):
    world = pools(policy(unit("a"), unit("b"), unit("c", 0)), webhook={"unitAffinity": setting})
    assert reach(world, admitted(world, pod("p", WEB, **spec))) == set("ab" if is_confined else "abc")


some_pools = st.lists(st.sampled_from("abc"), min_size=1, max_size=3)


@given(st.lists(some_pools, max_size=2), some_pools, some_pools | st.none())
def test_a_pod_reaches_just_its_own_nodes_in_the_units_however_often_it_is_admitted(own, units, later):
    terms = [is_in("pool", *names) for names in own]
    new = pod("p", WEB, **SPREAD, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}} if own else {})
    world = pools(policy(*map(unit, units)))
    once = admitted(world, new)
    assert (reach(world, once), admitted(world, once)) == (reach(world, new) & set(units), once)
    world.add(policy(*map(unit, later)) if later else policy({}))  # and the pod is restored from a backup
    assert reach(world, admitted(world, once)) == reach(world, new) & set(later or "abc")


@given(st.text() | st.sampled_from(['{"units": [{"pool": "b"}]}', '{"own": 3}', "[" * 9999]))
def test_a_note_that_is_not_about_the_pod_never_loosens_its_own_affinity(note):
    own = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [is_in("pool", "a", "c")]}}}
    new = pod("p", WEB, meta={"annotations": {UNIT_AFFINITY: note}}, affinity=own, **SPREAD)
    world = pools(policy(unit("a"), unit("b")))
    assert reach(world, admitted(world, new)) == {"a"}


@pytest.mark.parametrize(
    ("edit", "autoscaler", "strands"),
    [
        (policy(unit("a", 9)), True, False),
        (policy(unit("a"), unit("b")), False, True),
        (policy(unit("b")), False, True),
        (policy(unit("a"), selector={"app": "other"}), False, True),
        (policy(unit("a"), unit("empty")), False, False),
        (policy(unit("a"), unit("empty")), True, True),
    ],
)
@pytest.mark.parametrize("pvcs", [[], ["data"]])
def test_a_pod_is_stranded_only_if_a_new_one_could_do_better(edit, autoscaler, strands, pvcs):
    world = World(*pool("a", 1, zone="z", cpu=1), *pool("b", 1, zone="z"), policy(unit("a")))
    world.cluster[Autoscalers].assume([Running("Karpenter", "")] * autoscaler)
    new = pod("p", WEB, cpu=2, pvcs=pvcs, meta={"creationTimestamp": stamp(START)}, status=REFUSED, **SPREAD)
    world.add(admitted(world, new), edit)
    world.wait(5)
    (waiting,) = world.cluster.pending.values()
    assert (is_outdated(world.cluster, waiting) and is_stranded(world.cluster, waiting, world.now)) == strands


def test_a_pod_that_the_webhook_ignores_is_never_outdated():
    world = pools(policy(unit("a")), pod("p", WEB | {"scheduler-extender/ignore": "true"}, **SPREAD))
    assert not is_outdated(world.cluster, *world.cluster.pending.values())


@pytest.mark.parametrize("typo", [{"type": "m5.large,m5.xlarge"}, {"a b": "c"}])
def test_a_selector_that_no_label_can_meet_stays_out_of_the_affinity(typo):
    world, new = pools(policy(unit("a"), {"nodeSelector": typo})), pod("p", WEB, **SPREAD)
    assert admitted(world, new) == admitted(pools(policy(unit("a"))), new)

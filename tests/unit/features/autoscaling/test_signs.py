"""Which signs show that an autoscaler runs, and for how long."""

from datetime import datetime, timedelta, timezone

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.autoscaling.autoscalers import LAPSE_SECONDS, Autoscalers
from extender.features.autoscaling.signs import Finding, last_updated, sign_handlers
from extender.features.feature import Features
from extender.tools.manifests import manifests_in
from tests.support.autoscalers import status
from tests.support.build import node, stamp
from tests.support.world import START, World

CA, KARPENTER, ACK = "Cluster Autoscaler", "Karpenter", "ACK GOATScaler"
KARPENTERS = "karpenter-leader-election"
DAY = 86_400


def lease(name, age):
    metadata, spec = {"name": name, "namespace": "any"}, {"renewTime": stamp(START - age)}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def node_pool(ready="True", group="karpenter.azure.com", age=2 * DAY):
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": stamp(START - age)}] if ready else []
    spec = {"template": {"spec": {"nodeClassRef": {"group": group}}}}
    head = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}}
    return head | {"spec": spec, "status": {"conditions": conditions}}


def ack_settings(scaler, namespace="kube-system"):
    metadata = {"name": "autoscaler-meta", "namespace": namespace}
    return {"kind": "ConfigMap", "metadata": metadata, "data": {"scaler-type": scaler}}


def event(reason, source, age=0, message=""):
    head = {"kind": "Event", "metadata": {"name": f"e{age}"}, "involvedObject": {"kind": "Pod"}}
    said = {"reason": reason, "message": message, "lastTimestamp": stamp(START - age)}
    return head | said | {"source": {"component": source}}


class Signs(World):
    def __init__(self, *shown, **config):
        super().__init__(**config)
        self.autoscalers, self.handlers = self.cluster[Autoscalers], sign_handlers(self.cluster)
        self.show(*shown)
        self.set_readable(True)

    def _each(self, shown):
        for manifest in manifests_in(list(shown), "test"):
            yield from (
                (handler, manifest.read_as(handler.kind)) for handler in self.handlers if manifest.enters_by(handler)
            )

    def show(self, *shown):
        for handler, item in self._each(shown):
            handler.put(item, self.now)

    def remove(self, *shown):
        for handler, item in self._each(shown):
            handler.drop(handler.key(item), self.now)

    def set_readable(self, is_readable):
        for handler in self.handlers:
            handler.optional.set_readable(is_readable)

    def running(self, after=0):
        self.wait(after)
        return [one.name for one in self.autoscalers.running]


CASES = {
    "nothing": ([], []),
    "a fresh status": ([status(START - 9, "anywhere")], [CA]),
    "a status left behind": ([status(START - DAY)], []),
    "a Lease alone": ([lease("cluster-autoscaler", 2)], [CA]),
    "Leases left behind": ([lease("cluster-autoscaler", DAY), lease(KARPENTERS, DAY)], []),
    "another's Lease": ([lease("kube-scheduler", 0)], []),
    "both": ([status(START), lease(KARPENTERS, 2)], [CA, KARPENTER]),
    "a NodePool that nobody has read": ([node_pool(ready=None)], []),
    "a managed Karpenter": ([node_pool()], [KARPENTER]),
    "an uninstalled Karpenter": ([node_pool(), lease(KARPENTERS, DAY)], []),
    "a managed one in its place": ([node_pool(age=60), lease(KARPENTERS, DAY)], [KARPENTER]),
    "EKS Auto Mode, once beside it": ([node_pool(group="eks.amazonaws.com"), lease(KARPENTERS, DAY)], [KARPENTER]),
    "ACK's instant scaling": ([ack_settings("goatscaler")], [ACK]),
    "other settings": ([ack_settings("cluster-autoscaler"), ack_settings("goatscaler", "tenant")], []),
    "a refusal": ([event("NotTriggerScaleUp", "cluster-autoscaler")], [CA]),
    "ACK's refusal": ([event("NotTriggerScaleUp", "GOATScaler")], [ACK]),
    "a nomination": ([event("Nominated", "eks-auto-mode/compute", 5, "Pod should schedule on: node/n")], [KARPENTER]),
    "another's nomination": ([event("Nominated", "some-scheduler")], []),
    "old events": ([event("TriggeredScaleUp", "any", 3000), event("TriggeredScaleUp", "any", 2000)], []),
    "a new event among old": ([event("TriggeredScaleUp", "any", 1), event("TriggeredScaleUp", "any", 2000)], [CA]),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("shown", "running"), CASES.values(), ids=CASES)
def test_what_shows_an_autoscaler(shown, running, order):
    signs = Signs(*shown[::order])
    assert signs.running() == running
    assert (signs.autoscalers.are_steered, signs.autoscalers.are_ruled_out) == (bool(running), not running)


@pytest.mark.parametrize("enabled", [True, False])
def test_an_explicit_setting_reads_no_sign_and_rules_nothing_out(enabled):
    signs = Signs(status(START), autoscaling={"enabled": enabled})
    assert (signs.handlers, signs.autoscalers.are_steered, signs.autoscalers.are_ruled_out) == ([], enabled, False)


def test_none_is_ruled_out_while_any_sign_cannot_be_read():
    signs = Signs()
    for handler in signs.handlers:
        handler.optional.set_readable(False)
        assert not signs.autoscalers.are_ruled_out
        handler.optional.set_readable(True)
        assert signs.autoscalers.are_ruled_out


@pytest.mark.parametrize("sign", [status(START), node_pool(), ack_settings("goatscaler")], ids=lambda one: one["kind"])
def test_a_sign_that_is_deleted_outlasts_a_restart_and_then_ends(sign):
    signs = Signs(sign)
    signs.remove(sign)
    assert (len(signs.running(after=LAPSE_SECONDS - 1)), signs.running(after=1)) == (1, [])


def test_deleting_what_an_autoscaler_left_behind_does_not_bring_it_back():
    signs = Signs(*(left := [node_pool(), lease(KARPENTERS, DAY), status(START - DAY)]))
    signs.remove(*left)
    assert (signs.running(), signs.running(after=1)) == ([], [])


def test_time_stands_still_while_no_renewal_could_be_seen():
    signs = Signs(status(START), lease(KARPENTERS, DAY))
    signs.set_readable(False)
    assert signs.running(after=DAY) == [CA]
    signs.set_readable(True)
    signs.show(status(START))  # listed again
    assert (signs.running(after=LAPSE_SECONDS - 1), signs.running(after=1)) == ([CA], [])


@given(st.integers(-DAY, DAY), st.lists(st.tuples(st.integers(1, LAPSE_SECONDS - 1), st.booleans()), max_size=8))
def test_whatever_its_clock_says_it_runs_through_restarts_and_ends_after_its_last_renewal(skew, renewals):
    signs = Signs(status(START + skew - 10))
    signs.show(status(START + skew))
    for pause, restarts in renewals:
        if restarts:
            signs.remove(status(0))
        assert signs.running(after=pause) == [CA]
        signs.show(status(signs.now + skew))
    assert (signs.running(after=LAPSE_SECONDS - 1), signs.running(after=1)) == ([CA], [])


@given(st.integers(10**9, 4 * 10**9), st.integers(-48, 56), st.sampled_from(["", ".5", ".123456789"]), st.booleans())
def test_the_status_time_is_read_in_any_zone(seconds, quarters, fraction, is_monotonic):
    local = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    assert last_updated(f"{local:%Y-%m-%d %H:%M:%S}{fraction} {local:%z} CST" + " m=+4.2" * is_monotonic) == seconds


@pytest.mark.parametrize("text", ["", "yesterday", "2026-13-01 00:00:00 +0000 UTC", "2026-01-01 00:00:00 +9999 UTC"])
def test_a_status_time_that_is_none_is_refused(text):
    with pytest.raises(ValueError, match="time"):
        last_updated(text)


@pytest.mark.parametrize("shown", [[], [status(START)]], ids=["none", "one"])
def test_a_snapshot_keeps_what_was_found_at_its_time(shown):
    live, later = Signs(*shown), World()
    msgspec.json.decode(msgspec.json.encode(Finding.of(live.cluster)), type=Finding).restore(later.cluster)
    later.wait(DAY)
    found = later.cluster[Autoscalers]
    assert (found.running, found.are_ruled_out) == (live.autoscalers.running, not shown)


@pytest.mark.parametrize(
    ("read_after", "shown", "removed_at"), [(5, [], 5), (5, [status(START)], None), (999, [], 120)]
)
def test_a_new_leader_removes_no_mark_before_it_has_looked_for_signs(read_after, shown, removed_at):
    signs, removals = Signs(), []
    signs.add(node("a", annotations={"scheduler-extender/kept-by": "default-scheduler"}))
    signs.set_readable(False)
    for second in range(200):
        signs.wait(bool(second))
        if second == read_after:
            signs.show(*shown)
            signs.set_readable(True)
        removals += [second for feature in signs.cluster[Features] for _ in feature.leftovers(None)]
    assert next(iter(removals), None) == removed_at

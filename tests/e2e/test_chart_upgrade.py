"""Upgrades from the released chart, and the hooks that clean up after a switch-off or an uninstall."""

import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support import build
from tests.support.chart import CHART, NAME, Release, helm, only, rendered
from tests.support.control_plane import POLICY_CRD
from tests.support.processes import LAST_RELEASE, extender_command, until


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The chart of 0.2.0."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(LAST_RELEASE / "chart.tgz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "chart"


def jobs(manifests):
    """The flags of each clean-up Job."""
    found = (one for one in manifests if one["kind"] == "Job" and "check-config" not in one["metadata"]["name"])
    return {
        one["metadata"]["annotations"]["helm.sh/hook"]: one["spec"]["template"]["spec"]["containers"][0]["args"][3:]
        for one in found
    }


def test_an_upgrade_keeps_what_was_set_and_takes_the_new_defaults_unless_told_to_reuse_the_old(plane, rig, released):
    plane.uninstall(POLICY_CRD)
    release = Release(plane, "old", chart=released, config={"load": {"thresholds": {"cpu": 65}}})
    rig.callback(release.uninstall)

    def state():
        config = yaml.safe_load(release.files["extender.yaml"])
        assert config["load"] == {"thresholds": {"cpu": 65}}
        return config["autoscaling"]["enabled"], "--webhook-listen=:8443" in str(release.deployment)

    release.upgrade(reuse="--reuse-values")
    assert (state(), jobs(release.hooks())) == ((False, False), {"post-delete": ["--pods"]})
    (step,) = (line for line in release.notes.splitlines() if line.startswith("  helm show crds CHART | kubectl "))
    plane.kubectl(*step.partition("kubectl")[2].split(), text=helm("show", "crds", CHART).stdout)

    release.upgrade(reuse="--reset-then-reuse-values")
    assert (state(), jobs(release.hooks())) == (("auto", True), {"post-delete": ["--pods"]})
    assert "show crds" not in release.notes


def test_the_released_defaults_lack_nothing_that_the_templates_need(need, released, tmp_path):
    """`--reuse-values` puts them in the place of values.yaml."""
    need("helm")
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(released / "values.yaml", chart)
    values = {
        "webhook": {"enabled": True, "certManager": True, "timeoutSeconds": 3},
        "autoscaling": {"enabled": True},
        "prometheusRule": {"enabled": True},
        "config": {"shortlist": 4},
    }
    for more in ({}, {"hostNetwork": True, "networkPolicy": {"enabled": True}, "startupProbe": {"periodSeconds": 9}}):
        assert rendered(NAME, chart, values=values | more) == rendered(NAME, CHART, values=values | more)


def test_each_hook_has_its_own_job_and_one_that_cannot_start_does_not_block_the_uninstall(plane, rig):
    release = Release(plane, "hooked", config={"ip": {"publish": True}})

    def after(setting):
        release.upgrade(f"--set={setting}")
        return jobs(release.hooks())

    assert after("config.ip.publish=false") == {"post-upgrade": ["--keep-autoscaling"], "post-delete": ["--pods"]}
    plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", text=yaml.safe_dump_all(release.hooks()))
    assert after("shadow.enabled=true") == {"post-upgrade": ["--pods"], "post-rollback": ["--pods"]}
    assert after("shadow.enabled=false,config.ip.publish=true") == {"post-delete": ["--pods"]}
    assert after("autoscaling.enabled=false") == {"post-upgrade": ["--keep-conditions"], "post-delete": ["--pods"]}

    # No pod starts here, as when the image cannot be pulled. Only the wait for the deadline is cut short.
    hooks = [one for one in release.hooks() if one["metadata"]["name"] == "hooked-clean-up"]
    job = only("Job", hooks)
    assert job["spec"]["activeDeadlineSeconds"] < 300  # Helm's own timeout
    rig.enter_context(plane.controller_manager())
    flags = "--namespace=hooked", f"--kubeconfig={plane.kubeconfig}"
    with ThreadPoolExecutor() as threads:
        uninstall = threads.submit(helm, "uninstall", "hooked", *flags, check=False)
        until(lambda: plane.patch(job, {"spec": {"activeDeadlineSeconds": 1}}))
    plane.call("DELETE", "/api/v1/namespaces/hooked/pods")  # no garbage collector runs
    assert "hooked-clean-up" in uninstall.result().stderr
    assert "not found" in helm("status", "hooked", *flags, check=False).stderr
    assert not any(map(plane.get, hooks))


def test_clean_up_gives_our_pods_their_own_deletion_costs_back_and_leaves_other_pods_alone(plane):
    marks = {build.STAMP: "web/1", build.COST: "100", "scheduler-extender/retry": "1", "mine": "too"}
    own = {"scheduler-extender/previous-deletion-cost": "7"}
    plane.create(
        build.pod("plain", meta={"annotations": marks}, schedulerName=NAME),
        build.pod("own", meta={"annotations": marks | own}, schedulerName=f"{NAME}-sampled"),
        build.pod("theirs", meta={"annotations": marks}, schedulerName="other"),
    )
    assert "the marks of 2 pod(s)" in extender_command("clean-up", "--pods", "--kubeconfig", plane.kubeconfig).stdout
    left = {one["metadata"]["name"]: one["metadata"]["annotations"] for one in plane.pods()}
    assert left == {"plain": {"mine": "too"}, "own": {"mine": "too", build.COST: "7"}, "theirs": marks}

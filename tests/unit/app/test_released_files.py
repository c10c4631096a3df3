"""Files from each release. It wrote them, but for the config and the scenario, which are its manual's."""

import json

import pytest
import yaml

from extender.base.documents import read_model
from extender.features.registry import Config
from extender.tools.simulate.compare import read_setting
from extender.tools.simulate.model.run import Run
from extender.tools.simulate.model.schedulers import Extended
from tests.support.processes import FIRST_RELEASE, LAST_RELEASE, extender_command

pytestmark = pytest.mark.slow

each_release = pytest.mark.parametrize(
    "snapshot", [FIRST_RELEASE / "snapshot.yaml", LAST_RELEASE / "snapshot.json"], ids=lambda file: file.parent.name
)


def test_the_first_config_keeps_what_it_spelt_out():
    spelt_out = {"shortlist": 16, "ip": {"cooldown": 0}, "load": {"source": "metrics-server"}}
    spelt_out["rebalance"] = {"maxPerNode": 2, "maxPerWorkload": 1}
    assert read_model(FIRST_RELEASE / "config.yaml", Config) == Config.model_validate(spelt_out)


def test_the_last_defaults_keep_their_meaning_where_they_are_spelt_out():
    config = read_model(LAST_RELEASE / "config.yaml", Config)
    assert (config.ip.sources, config.ip.evicts_stuck_pods, config.ip.reads("events")) == (("terway",), False, False)
    assert (config.autoscaling.enabled, config.webhook.unit_affinity) == (False, False)
    assert read_model(LAST_RELEASE / "chart-config.yaml", Config).autoscaling.enabled is True


@each_release
def test_its_scenario_runs_with_its_snapshot(snapshot):
    setting = read_setting(snapshot.parent / "scenario.yaml", [snapshot], None)
    assert {
        one["metadata"]["name"] for one in yaml.safe_load(snapshot.read_text())["items"] if one["kind"] == "Node"
    } < set(setting.nodes)
    assert Run(setting, Extended, 1, rebalances=False).finish(lambda _: None).figures["podsPendingAtEnd"] == 0


@each_release
def test_its_snapshot_is_explained_with_all_the_same_keys_and_counts(snapshot):
    then = json.loads((snapshot.parent / "explain.json").read_text())
    now = json.loads(extender_command("explain", then["pod"], "--cluster", snapshot, "--json").stdout)
    assert set(then.pop("best")[0]) <= set(now["best"][0])
    for was, unit in zip(then.pop("units"), now["units"], strict=True):
        assert was.items() <= unit.items()
    assert set(then.pop("notes")) <= set(now["notes"])
    assert {key: now[key] for key in then} == then

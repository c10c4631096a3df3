"""Files from the first release. It wrote them, but for the config and the scenario, which are its manual's."""

import json

from extender.config import Config
from extender.documents import read_model
from extender.sim.compare import compare, read_setting
from tests.support.processes import RELEASED, extender_command


def test_its_config_keeps_what_it_spelt_out():
    spelt_out = {"ip": {"cooldown": 0}, "load": {"source": "metrics-server"}}
    assert read_model(RELEASED / "config.yaml", Config) == Config.model_validate(spelt_out)


def test_its_scenario_runs_with_its_snapshot():
    setting = read_setting(RELEASED / "scenario.yaml", [RELEASED / "snapshot.yaml"], None)
    assert (len(setting.nodes), setting.notes) == (17, [])
    assert compare(setting, 1, lambda *_: None).results["extender"].figures["podsPendingAtEnd"] == 0


def test_its_snapshot_is_explained_with_all_the_same_keys_and_counts():
    then = json.loads((RELEASED / "explain.json").read_text())
    now = json.loads(extender_command("explain", "old-0", "--cluster", RELEASED / "snapshot.yaml", "--json").stdout)
    assert set(then.pop("best")[0]) <= set(now["best"][0])
    for was, unit in zip(then.pop("units"), now["units"], strict=True):
        assert was.items() <= unit.items()
    assert set(then.pop("notes")) <= set(now["notes"])
    assert {key: now[key] for key in then} == then

"""Helm accepts a config if, and only if, the service does."""

import os
import random

import pydantic
import pytest
import yaml

from extender.base.documents import parse_yaml
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.registry import Config
from tests.support.chart import CHART, NAME, generated_files, helm, only, render
from tests.support.processes import FIRST_RELEASE, ROOT

FLUID = "pluginsProfile: {pluginConfig: [{name: NodeAffinityWithCache, args: %s}]}"
# Each row holds as many keys as it can, as one call of Helm then tries them all.
ACCEPTED = [
    "{ip: , load: {source: , thresholds: , target: , prometheus: }, shortlist: , schedulerName: , autoscaling: }",
    "{load: {thresholds: {cpu: 65%, memory: '95'}, target: 50%, rankWeight: 1e2}, ip: {sources: cilium}}",
    "{ip: {sources: events, evictStuckPods: 'yes', preempt: 0, cooldown: 0, subnetLabel: 5}, shortlist: '1000000'}",
    "{claims: {wait: 3s1000ms}, api: {watchTimeout: 1.5m, staleAfter: 1m31s}, load: {window: 1d, expiry: 500µs}}",
    "{rebalance: {enabled: 'false'}, ip: {evictStuckPods: 'off'}, load: {weights: {cpu: 0, memory: '0.5'}}}",
    "{rebalance: {enabled: true, returnToEarlierUnit: {enabled: true}}, load: {thresholds: {cpu: 0}}}",
    "{ip: {evictStuckPods: true}, autoscaling: {enabled: auto}, load: {source: auto}}",
    "{rebalance: {enabled: true, highThresholds: {cpu: 65%}}, load: {thresholds: {cpu: 65}, strategy: pack}}",
    "{loadAwareThreshold: [{resourceName: cpu, threshold: 80%}], load: {loadAwareResourceWeight: [], weights: {}}}",
    FLUID % "'preferred: [{name: zone, weight: 50}]'",
    "cache: {pluginsProfile: 'pluginConfig: [{name: Other}, {name: NodeAffinityWithCache, args: {required: [a]}}]'}",
]
REFUSED = {
    "load: {treshold: 1}": "treshold",
    "load: {thresholds: {gpu: 50}}": "gpu",
    "load: {thresholds: {cpu: 0.65}}": "such as 65",
    "load: {thresholds: {cpu: 101%}}": "at most 100",
    "load: {target: 0}": "load.target.cpu",
    "load: {window: 300}": "window",
    "load: {window: 0s}": "more than 0s",
    "load: {weights: {}}": "at least one weight",
    "load: {source: prometheus}": "prometheus.url",
    "load: {prometheus: {url: 'http://user:secret@host'}}": "url",
    "ip: {cooldown: -1s}": "at least 0s",
    "ip: {sources: calico}": "sources",
    "ip: {sources: terway, evictStuckPods: true}": "events among the sources",
    "ip: {publish: maybe}": "publish",
    "claims: {wait: 4001ms}": "at most 4s",
    "api: {watchTimeout: 1m}": "staleAfter",
    "shortlist: 1.5": "shortlist",
    "policy: {virtualNodeSelector: {}}": "virtualNodeSelector",
    "cache: {preferred: [{name: zone, weight: '-1'}]}": "cache.preferred.weight",
    "rebalance: {enabled: 'on', highThresholds: {cpu: 0}}": "expected a threshold",
    "{rebalance: {highThresholds: {memory: 80}}, load: {strategy: pack}}": "load.target.memory",
    "{rebalance: {highThresholds: {cpu: 70}}, loadAwareThreshold: [{resourceName: cpu, threshold: 80}]}": "(80)",
    "{loadAwareThreshold: [{resourceName: cpu, threshold: 80}], load: {thresholds: {cpu: 80}}}": "not both",
    "loadAwareResourceWeight: [{resourceName: cpu, resourceWeight: 0}]": "at least one weight",
    "{pluginsProfile: {}, cache: {required: [zone]}}": "not both",
    "pluginsProfile: 'a: ['": "Fluid's profile",
    FLUID % "'preferred: [{name: zone}]'": "{name, weight}",
    FLUID % "{preferred: [{name: zone, weight: 2000000}]}": "at most 1000000",
}


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def as_the_service_reads(text):
    try:
        return Config.model_validate(parse_yaml(text)[0])
    except pydantic.ValidationError:
        return None


def complaint(config):
    """Helm's, which is empty if it has none. Asserts that the service agrees, and reads the same from both files."""
    flags = f"--namespace={NAME}", "--show-only=templates/configmap.yaml"
    result = helm("template", NAME, CHART, *flags, values={"config": config}, check=False)
    given = as_the_service_reads(yaml.safe_dump(config))
    assert (result.returncode == 0) == (given is not None), (config, result.stderr)
    if given:
        written = as_the_service_reads(yaml.safe_load(result.stdout)["data"]["extender.yaml"])
        shortlist = 1 if config.get("shortlist") is None else given.shortlist
        if given.autoscaling.enabled and not given.autoscaling.namespace:
            given = given.changed(AutoscalingConfig, namespace=NAME)
        assert written == given.model_copy(update={"scheduler_name": NAME, "shortlist": shortlist}), config
    assert "error calling" not in result.stderr.replace("error calling include", ""), "a template broke"
    return result.stderr


def test_the_schema_and_the_ranges_are_current():
    assert all(file.read_text() == text for file, text in generated_files().items()), "run make manifests"


@pytest.mark.parametrize("text", ACCEPTED)
def test_every_spelling_that_the_service_reads_is_accepted(text):
    assert not complaint(yaml.safe_load(text))


def test_the_documented_and_the_released_config_are_accepted():
    documented = (ROOT / "docs/configuration.md").read_text().split("```yaml")[1].partition("```")[0]
    for text in (documented, (FIRST_RELEASE / "config.yaml").read_text()):
        assert not complaint(yaml.safe_load(text))


@pytest.mark.parametrize(("text", "hint"), REFUSED.items())
def test_what_the_service_refuses_is_refused_by_name(text, hint):
    assert hint in complaint(yaml.safe_load(text))


def test_another_scheduler_name_in_the_config_is_refused_and_not_overwritten():
    result = helm("template", CHART, values={"config": {"schedulerName": "other"}}, check=False)
    assert "config.schedulerName" in result.stderr


def test_a_switch_written_as_text_grants_the_same_rights():
    def rights(on, off):
        rebalance = {"enabled": on, "dryRun": off, "highThresholds": {"cpu": 75}}
        config = {"rebalance": rebalance, "ip": {"publish": off}, "autoscaling": {"enabled": off}}
        return only("ClusterRole", render(config=config | {"webhook": {"unitAffinity": off}}))

    assert rights("Yes", "false") == rights(True, False)


SWITCHES = [True, False, "true", "No", 1, "0"]
NUMBERS = [0, 1, 55, 80.5, 100, "2", "75", "0.5", 1e6]
PERCENTS = [*NUMBERS, "55%", "90%"]
DURATIONS = [0, "1s", "4s", "20s", "1m", "1m30s", "0.5h", "999ms", "1ns"]
STRAYS = [None, "", "many", -1, "-1s", 1.5, 30, "101%", "1_0", " 3 ", "1e1", True, [], ["events"], {}, {"cpu": 70}]


def keys_of(model, path=()):
    """Each key of the model, with values that often suit it."""
    for field in model.model_fields.values():
        key, kind, default = (*path, field.alias), repr(field.rebuild_annotation()), field.default
        if isinstance(default, pydantic.BaseModel):
            yield key, STRAYS
            yield from keys_of(type(default), key)
        elif "'cpu', 'memory'" in kind:
            yield from (((*key, resource), PERCENTS) for resource in ("cpu", "memory"))
        elif isinstance(default, bool):
            yield key, SWITCHES
        elif isinstance(default, int | float):
            yield key, DURATIONS if "seconds" in kind else PERCENTS if "_without_sign" in kind else NUMBERS
        elif key != ("schedulerName",):  # the chart sets it
            yield key, ["pack", "prometheus", "events", "https://host", ["events"], [{"name": "a", "weight": 1}], None]


def test_helm_and_the_service_agree_on_random_configs():
    """Each step changes a key of the last good config, so that configs grow and the rules across keys come up."""
    rng, keys = random.Random(int(os.environ.get("SEED", 0))), list(keys_of(Config))
    good, refusals, steps = {}, 0, int(os.environ.get("CONFIGS", 40))
    for _ in range(steps):
        (*sections, last), values = rng.choice(keys)
        config = holder = yaml.safe_load(yaml.safe_dump(good))
        for name in sections:
            holder[name] = holder = holder[name] if isinstance(holder.get(name), dict) else {}
        holder[last] = rng.choice(values if rng.random() < 0.7 else STRAYS)
        if complaint(config):
            refusals += 1
        else:
            good = config
    assert steps / 10 < refusals < steps * 0.9

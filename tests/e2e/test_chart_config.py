"""The chart accepts a config if, and only if, the service does: its schema judges first, and then its hook."""

import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydantic
import pytest
import yaml

from extender.base.documents import parse_yaml
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.registry import Config
from tests.support.chart import CHART, NAME, PERMISSIONS, SCHEMA, helm, only, render, rendered, without_registration
from tests.support.chart_permissions import permissions_file
from tests.support.chart_schema import values_schema
from tests.support.processes import FIRST_RELEASE, extender_command, until
from tests.support.reference import documented_config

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
    r"""ip: {subnetLabel: "$(HOME) `id` ${x} {{ .Values }} '\"\n---\n# é\n"}""",
]
REFUSED = {
    "load: {treshold: 1}": "treshold",
    "load: {thresholds: {gpu: 50}}": "gpu",
    "load: {thresholds: {cpu: 0.65}}": "such as 65",
    "load: {thresholds: {cpu: 101%}}": "or equal to 100",
    "load: {target: 0}": "load.target.cpu",
    "load: {window: 300}": "window",
    "load: {window: 0s}": "load.window: expected greater than 0",
    "load: {weights: {}}": "at least one weight",
    "load: {source: prometheus}": "prometheus.url",
    "load: {prometheus: {url: 'http://user:secret@host'}}": "url",
    "ip: {cooldown: -1s}": "ip.cooldown",
    "ip: {sources: calico}": "sources",
    "ip: {sources: terway, evictStuckPods: true}": "events among the sources",
    "ip: {publish: maybe}": "publish",
    "claims: {wait: 4001ms}": "claims.wait",
    "api: {watchTimeout: 1m}": "staleAfter",
    "shortlist: 1.5": "shortlist",
    "policy: {virtualNodeSelector: {}}": "virtualNodeSelector",
    "cache: {preferred: [{name: zone, weight: '-1'}]}": "cache.preferred[0].weight",
    "rebalance: {enabled: 'on', highThresholds: {cpu: 0}}": "expected a threshold",
    "{rebalance: {highThresholds: {memory: 80}}, load: {strategy: pack}}": "load.target.memory",
    "{rebalance: {highThresholds: {cpu: 70}}, loadAwareThreshold: [{resourceName: cpu, threshold: 80}]}": "(80)",
    "{loadAwareThreshold: [{resourceName: cpu, threshold: 80}], load: {thresholds: {cpu: 80}}}": "not both",
    "loadAwareResourceWeight: [{resourceName: cpu, resourceWeight: 0}]": "at least one weight",
    "{pluginsProfile: {}, cache: {required: [zone]}}": "not both",
    "pluginsProfile: 'a: ['": "Fluid's profile",
    FLUID % "'preferred: [{name: zone}]'": "weight: this key is required",
    FLUID % "{preferred: [{name: zone, weight: 2000000}]}": "or equal to 1000000",
}


@pytest.fixture(autouse=True)
def _helm(need):
    need("helm")


def as_the_service_reads(text):
    try:
        return Config.model_validate(parse_yaml(text)[0])
    except pydantic.ValidationError:
        return None


def run_hook(pod):
    """Runs its command on its files, as a kubelet would. Returns the result, and the text of the config."""
    (container,) = pod["spec"]["containers"]
    (volume,) = (one for one in pod["spec"]["volumes"] if "downwardAPI" in one)
    (mount,) = (one["mountPath"] for one in container["volumeMounts"] if one["name"] == volume["name"])
    (item,) = volume["downwardAPI"]["items"]
    fields = {f"metadata.annotations['{key}']": text for key, text in pod["metadata"]["annotations"].items()}
    text = fields[item["fieldRef"]["fieldPath"]]
    assert "command" not in container  # so the image's entry point runs, and no shell
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, item["path"]).write_text(text)
        return extender_command(*(one.replace(mount, folder) for one in container["args"]), check=False), text


def complaint(config):
    """The schema's or the hook's, if any. Asserts that the service agrees, and reads the same from both files."""
    flags = f"--namespace={NAME}", "--show-only=templates/configmap.yaml", "--show-only=templates/check-config.yaml"
    result = helm("template", NAME, CHART, *flags, values={"config": config}, check=False)
    if result.returncode:
        assert "schema" in result.stderr, "a template broke"
    else:
        config_map, job = yaml.safe_load_all(result.stdout)
        result, text = run_hook(job["spec"]["template"])
        assert text == config_map["data"]["extender.yaml"]
    given = as_the_service_reads(yaml.safe_dump(config))
    assert (result.returncode == 0) == (given is not None), (config, result.stderr)
    if not given:
        return result.stderr
    shortlist = 1 if config.get("shortlist") is None else given.shortlist
    if given.autoscaling.enabled and not given.autoscaling.namespace:
        given = given.changed(AutoscalingConfig, namespace=NAME)
    assert as_the_service_reads(text) == given.model_copy(update={"scheduler_name": NAME, "shortlist": shortlist})
    return ""


def test_the_schema_is_current():
    assert SCHEMA.read_text() == values_schema(SCHEMA.read_text()), "run make manifests"
    assert PERMISSIONS.read_text() == permissions_file(), "run make manifests"


@pytest.mark.parametrize("text", ACCEPTED)
def test_every_spelling_that_the_service_reads_is_accepted(text):
    assert not complaint(yaml.safe_load(text))


def test_the_documented_and_the_released_config_are_accepted():
    for text in (documented_config(), (FIRST_RELEASE / "config.yaml").read_text()):
        assert not complaint(yaml.safe_load(text))


@pytest.mark.parametrize(("text", "hint"), REFUSED.items())
def test_what_the_service_refuses_is_refused_by_name(text, hint):
    assert hint in complaint(yaml.safe_load(text))


def test_another_scheduler_name_in_the_config_is_refused_and_not_overwritten():
    result = helm("template", CHART, values={"config": {"schedulerName": "other"}}, check=False)
    assert "config.schedulerName" in result.stderr


@pytest.mark.parametrize("values", [None, {"config": None}, {"autoscaling": {"enabled": True}}])
def test_the_default_config_is_not_checked(values):
    assert "check-config" not in str(rendered(NAME, CHART, values=values))


def test_the_check_is_placed_as_the_clean_up_is_and_needs_nothing_of_the_release():
    values = {
        "config": {"shortlist": 4},
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "podSecurityContext": {"fsGroup": 7},
        "securityContext": {"runAsUser": 7},
        "extraEnv": [{"name": "PROXY", "valueFrom": {"secretKeyRef": {"name": "later", "key": "proxy"}}}],
    }
    jobs = {one["metadata"]["name"]: one for one in rendered(NAME, CHART, values=values) if one["kind"] == "Job"}
    check, clean_up = (jobs[f"{NAME}-{name}"]["spec"]["template"]["spec"] for name in ("check-config", "clean-up"))
    for key in ("imagePullSecrets", "nodeSelector", "tolerations", "securityContext", "schedulerName"):
        assert check[key] == clean_up[key]
    for key in ("image", "securityContext", "resources"):
        assert check["containers"][0][key] == clean_up["containers"][0][key]
    assert not {"serviceAccountName", "priorityClassName", "env"} & {*check, *check["containers"][0]}


@pytest.mark.parametrize("is_shadow", [False, True])
def test_a_bad_config_stops_an_upgrade_before_it_changes_anything(plane, rig, is_shadow):
    name = f"checked-{int(is_shadow)}"
    flags, api = (f"--namespace={name}", f"--kubeconfig={plane.kubeconfig}"), f"/api/v1/namespaces/{name}"
    restricted = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})
    rig.enter_context(plane.controller_manager())
    rig.callback(helm, "uninstall", name, "--no-hooks", *flags)
    rig.callback(plane.call, "DELETE", f"{api}/pods")  # no garbage collector runs

    def deploy(cpu):
        """Plays the kubelet for the hook's pod, which stays unbound, or Helm would ask a node for its log."""
        values = {"fullnameOverride": name, "replicas": 0, "shadow": {"enabled": is_shadow}}
        values["config"] = {"load": {"thresholds": {"cpu": cpu}}}
        command = "upgrade", "--install", name, without_registration(CHART, plane.folder), "--timeout=60s", *flags
        with ThreadPoolExecutor() as threads:
            deployed = threads.submit(helm, *command, values=values, check=False)
            (pod,) = until(lambda: plane.call("GET", f"{api}/pods?fieldSelector=status.phase%3DPending")["items"])
            assert pod["metadata"]["labels"]["scheduler-extender/ignore"] == "true"
            assert pod["spec"]["schedulerName"] == "default-scheduler"
            assert pod["spec"]["automountServiceAccountToken"] is False
            status = {"phase": "Failed" if run_hook(pod)[0].returncode else "Succeeded"}
            plane.call("PATCH", f"{api}/pods/{pod['metadata']['name']}/status", {"status": status})
        jobs = plane.call("GET", f"/apis/batch/v1/namespaces/{name}/jobs")["items"]
        config = yaml.safe_load(plane.call("GET", f"{api}/configmaps/{name}")["data"]["extender.yaml"])
        return deployed.result().returncode, len(jobs), config["load"]["thresholds"]["cpu"]

    assert [deploy(cpu) for cpu in (65, 101, 70)] == [(0, 0, 65), (1, 1, 65), (0, 0, 70)]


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

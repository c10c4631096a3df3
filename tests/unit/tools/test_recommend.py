"""`extender recommend`, on files."""

import csv
import io
import json

import pytest
import yaml

from extender.features.registry import Config
from extender.tools.doctor.findings import Shell
from extender.tools.recommend.advice import listing_of
from extender.tools.recommend.output import as_csv, print_listing
from extender.tools.recommend.patches import for_kubectl, for_kustomize, patches_for
from extender.tools.recommend.sources import read_files
from tests.support import build, cloud
from tests.support.build import recommendation
from tests.support.cloud import deployed, nodes

RATES = Config.model_validate({"prices": {"cpu": 0.1, "memory": 0.01}})


@pytest.fixture
def read(tmp_path):
    def run(*manifests):
        cluster, found = read_files(RATES, [cloud.saved(tmp_path, cloud.with_readings(*nodes(1), *manifests))])
        return listing_of(cluster, found, ()), found

    return run


def test_the_largest_saving_comes_first_and_an_hpas_resource_saves_nothing(read, capsys):
    pods = deployed("web", ["n0"] * 3, 2) + deployed("api", ["n0"], 2) + deployed("low", ["n0"], 1)
    targets = recommendation("web", "1", "1Gi"), recommendation("api", "1", "512Mi"), recommendation("low", "2", "1Gi")
    listing, _ = read(*pods, *targets, build.hpa("api"), recommendation("gone", "1", "1Gi"))
    assert [(one.name, one.saving_per_month) for one in listing.containers] == [
        ("web", 219),
        ("api", 3.65),
        ("low", -73),
    ]
    print_listing(listing)
    said = capsys.readouterr().out
    assert "would save $150 a month" in said and "an HPA scales on cpu" in said and "gone: It has no pods" in said


def test_a_name_stays_text_in_csv(read):
    listing, _ = read(*deployed("=cmd|x", ["n0"], 1), recommendation("=cmd|x", "2", "1Gi"))
    (row,) = csv.DictReader(io.StringIO(as_csv(listing)))
    assert (row["name"], row["memory_target_mib"], row["saving_per_month"]) == ("'=cmd|x", "1024", "-73.0")


def test_a_patch_raises_a_limit_that_is_too_low_and_spares_what_the_template_lacks(read):
    template = build.deployment("web", 1)
    pods = deployed("web", ["n0"])
    pods[0]["spec"]["containers"][0]["resources"]["limits"] = {"memory": "1Gi"}  # as from a LimitRange
    owned = build.deployment("db", 1) | {"metadata": {"name": "db"} | build.owned_by("Database", "db")}
    pods += [*deployed("db", ["n0"]), owned, recommendation("db", "10m", "1Mi")]
    injected = build.deployment("api", 1)
    injected["spec"]["template"]["spec"]["containers"][0]["name"] = "other"
    targets = recommendation("web", "950m", "2Gi"), recommendation("api", "10m", "1Mi")
    listing, found = read(*pods, *deployed("api", ["n0"]), template, injected, *targets)
    (patch,) = (patches := patches_for(listing, found)).values()
    resources = {"requests": {"memory": "2048Mi"}, "limits": {"memory": "2048Mi"}}
    assert patch["spec"]["template"]["spec"] == {"containers": [{"name": "main", "resources": resources}]}
    assert json.dumps(patch, separators=(",", ":")) in for_kubectl(patches, Shell())
    assert yaml.safe_load(for_kustomize(patches, found))["patches"][0]["target"] == {
        "kind": "Deployment",
        "name": "web",
    }

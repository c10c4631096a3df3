import json

from extender.features.registry import Config
from extender.tools.doctor.examination import examine_files
from extender.tools.doctor.findings import Shell
from tests.support import build
from tests.support.batch import BEST_EFFORT, Colocated, batch_pod, slo_config
from tests.support.processes import ROOT, extender_command, write_yaml

ON = {"overcommit": {"enabled": True}}


def full_node():
    world = Colocated(build.node("a")).read(a=2)
    world.publish()
    return world.nodes["a"], build.pod("web", cpu=10, on="a"), build.reading("a", 2)


def test_explain_takes_a_labelled_job_as_the_webhook_would_leave_it(tmp_path):
    cluster, config = write_yaml(tmp_path / "cluster.yaml", *full_node()), write_yaml(tmp_path / "config.yaml", ON)
    command = "explain", ROOT / "deploy/examples/batch-job.yaml", "--json", "--cluster", cluster
    fits = [json.loads(extender_command(*command, *more).stdout)["schedulable"] for more in (["--config", config], [])]
    assert fits == [True, False]


def test_doctor_names_a_faulty_key_waiting_batch_pods_and_nodes_without_a_working_agent(tmp_path):
    agent = {"scheduler-extender/agent": "true"}
    pods = build.pod("one", agent, on="a"), build.pod("two", agent, status=build.UNSCHEDULABLE)
    waiting, faulty = batch_pod("large", 9, status=build.UNSCHEDULABLE), slo_config(cpu_burst="{policy: auto}")
    file = write_yaml(tmp_path / "cluster.yaml", *full_node(), *pods, waiting, faulty)
    said = str(examine_files(Config.model_validate(ON), [file], Shell(None, None)))
    for part in ("offered 4.5 cores", "default/large", "cpu-burst-config", "not serve a", "not fit on 1 node"):
        assert part in said


def test_in_the_simulator_batch_pods_fill_a_requested_cluster_and_go_when_services_grow(tmp_path):
    steady, size = {"spread": 0, "swing": 0}, {"cpu": 1, "memory": "1Gi"}
    workloads = [
        {"name": "idle", "replicas": 12, "requests": size, "usage": {"cpu": 10} | steady},
        {"name": "busy", "replicas": 4, "requests": size, "start": "30m", "usage": {"cpu": 200} | steady},
        {"name": "jobs", "replicas": 20, "requests": size, "start": "1m", "labels": BEST_EFFORT},
    ]
    scenario = {
        "config": ON,
        "usage": {"cpu": 100} | steady,
        "pools": [{"name": "n", "size": 2}],
        "workloads": workloads,
    }
    found = json.loads(extender_command("simulate", write_yaml(tmp_path / "scenario.yaml", scenario), "--json").stdout)
    stock, ours = found["results"]["stock"], found["results"]["extender"]
    assert ours["batchCoreHours"] > 4 and ours["batchEvictions"] >= 4 and ours["meanCpuPercent"] > 55
    assert ("busy" in stock["pendingBecause"], "busy" in ours["pendingBecause"]) == (True, False)
    assert "Batch pods" in [point["topic"] for point in found["summary"]]
